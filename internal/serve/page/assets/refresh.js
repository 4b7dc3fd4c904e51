// Swaps in a fresh copy of the page every two seconds, and says so when there is none to be had.
async function refresh() {
  try {
    const answer = await fetch(location.pathname, { signal: AbortSignal.timeout(5000) });
    if (!answer.ok) throw new Error(answer.statusText);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    document.title = fresh.title;
    // Somebody may be copying a command.
    if (getSelection().isCollapsed) {
      for (const open of document.querySelectorAll("details[open]")) fresh.getElementById(open.id)?.setAttribute("open", "");
      document.querySelector("main").replaceWith(fresh.querySelector("main"));
    }
    document.getElementById("offline").hidden = true;
  } catch {
    document.getElementById("offline").hidden = false;
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);

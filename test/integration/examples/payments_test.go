package examples_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

// A window is a moment at which a part is killed, named by the row that is being inserted just then.
type window struct {
	what, victim string
	table        string
	moment       moment
}

type moment int

const (
	beforeInsert moment = iota
	beforeCommit
	// afterCommit lets a commit that has begun finish, when its process is already dead.
	afterCommit
)

var windows = []window{
	{"with the key taken", "api", "charges", beforeInsert},
	{"between the charge and its event", "api", "outbox.events", beforeInsert},
	{"before the response is stored", "api", "idempotency.keys", beforeInsert},
	{"before the commit", "api", "idempotency.keys", beforeCommit},
	{"between the commit and the response", "api", "idempotency.keys", afterCommit},
	{"between the claim and the entry", "ledger", "ledger", beforeInsert},
	{"before the commit", "ledger", "ledger", beforeCommit},
	{"between the commit and the offset", "ledger", "ledger", afterCommit},
	{"before the call", "payouts", "dedupe.claims", beforeInsert},
	{"during a call that pays", "payouts", "provider_payouts", afterCommit},
	{"between the provider's answer and the commit", "payouts", "dedupe.claims", beforeCommit},
	{"between the commit and the offset", "payouts", "dedupe.claims", afterCommit},
	{"before paying", "provider", "provider_payouts", beforeCommit},
	{"between paying and answering", "provider", "provider_payouts", afterCommit},
}

type payments struct {
	*example
	api, provider string
	parts         map[string]*stacktest.Process
}

func TestPaymentsHaveOneEffectWhereverAPartIsKilled(t *testing.T) {
	t.Parallel()
	p := &payments{example: newExample(t, "payments"), parts: map[string]*stacktest.Process{}}
	p.api, p.provider = p.freeAddress(), p.freeAddress()
	p.apply("payments")
	for _, part := range []string{"api", "ledger", "payouts", "provider"} {
		p.startPart(part)
	}

	// Each charge has an amount of its own, by which its rows are found.
	p.charge(1)
	p.awaitEffects(1)
	for i, w := range windows {
		t.Log("killing", w.victim, w.what)
		p.crash(w, i+2)
	}
	charges := len(windows) + 1
	p.resend(p.records(p.name+"-events", charges))
	p.awaitEffects(charges)

	want := p.texts("select format('%s %s', id, cents) from charges order by cents")
	require.Len(t, want, charges)
	assert.Equal(t, want, p.texts("select format('%s %s', aggregate_id, payload->'cents') from outbox.events where aggregate_type = 'payment' order by seq"))
	assert.Equal(t, want, p.texts("select format('%s %s', charge_id, cents) from ledger order by cents"))
	assert.Equal(t, want, p.texts("select format('%s %s', charge_id, cents) from provider_payouts order by cents"))
	assert.Empty(t, p.texts("select error from dedupe.parked"))
}

func (p *payments) startPart(part string) {
	p.parts[part] = p.start("-api", p.api, "-provider", p.provider, part)
}

// crash makes a charge, kills a part in the window, and lets the system finish that charge.
func (p *payments) crash(w window, cents int) {
	trigger := "create constraint trigger stop after insert on %s initially deferred for each row when (%s) execute function stop_row()"
	if w.moment == beforeInsert {
		trigger = "create trigger stop before insert on %s for each row when (%s) execute function stop_row()"
	}
	condition := "true"
	if w.table == "dedupe.claims" { // Both groups insert there.
		condition = "new.group_id = " + p.texts("select dedupe.group_id($1)::text", p.name+"-"+w.victim)[0]
	}
	rows := func() int { return len(p.texts("select '' from " + w.table + " new where " + condition)) }
	before := rows()
	p.exec(fmt.Sprintf(trigger, w.table, condition))
	release := p.hold()

	first := make(chan answer, 1)
	go func() { first <- p.post(cents) }()
	p.awaitStop()
	p.kill(p.parts[w.victim], p.name+"-"+w.victim)
	if w.moment == beforeCommit {
		p.exec("select pg_terminate_backend(pid, $1) "+stopped, stacktest.Patience.Milliseconds())
	}
	release()
	p.exec("drop trigger stop on " + w.table) // Waits for the stopped transaction to end.
	require.Equal(p.t, w.moment == afterCommit, rows() > before, "the kill must fall on the intended side of the commit")

	heard := <-first
	if w.victim == "api" {
		require.Zero(p.t, heard.status, "the client must hear nothing before the commit")
	}
	p.startPart(w.victim)
	retry := p.charge(cents)
	assert.Equal(p.t, w.victim != "api" || w.moment == afterCommit, retry.replayed, "replayed after a kill %s", w.what)
	assert.Equal(p.t, []string{retry.ID}, p.texts("select id::text from charges where cents = $1", cents))
	p.awaitEffects(cents)
}

func (p *payments) awaitEffects(cents int) {
	p.await("the ledger entry", "select from ledger where cents = $1", cents)
	p.await("the payout", "select from provider_payouts where cents = $1", cents)
	p.awaitCaughtUp(p.name+"-ledger", p.name+"-events")
	p.awaitCaughtUp(p.name+"-payouts", p.name+"-events")
}

// answer has no status when the connection failed.
type answer struct {
	status   int
	replayed bool
	ID       string
}

func (p *payments) post(cents int) (a answer) {
	request, _ := http.NewRequestWithContext(p.t.Context(), http.MethodPost, "http://"+p.api+"/charges", strings.NewReader(fmt.Sprintf(`{"cents": %d}`, cents)))
	request.SetBasicAuth("acme", "")
	request.Header.Set("Idempotency-Key", fmt.Sprint("order-", cents))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return a
	}
	defer response.Body.Close()
	a.status, a.replayed = response.StatusCode, response.Header.Get("Idempotent-Replayed") == "true"
	assert.NoError(p.t, json.NewDecoder(response.Body).Decode(&a))
	return a
}

// charge retries as a client should.
func (p *payments) charge(cents int) (a answer) {
	stacktest.Eventually(p.t, "a charge", func() bool {
		a = p.post(cents)
		return a.status == http.StatusCreated
	})
	return a
}

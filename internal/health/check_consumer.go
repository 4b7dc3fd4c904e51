package health

import (
	"errors"
	"fmt"
	"time"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/words"
)

// nearEdge is the share of a topic's retention past which a group is about to fall off it.
const nearEdge = 0.8

func (d *diagnosis) checkGroup(name string) {
	add := func(result check.Result) {
		d.checks = append(d.checks, Check{Result: result, Stage: AtConsumer, Group: name})
	}
	g := d.groups[name]
	switch {
	case errors.Is(g.StoreErr, deadletter.ErrNoTables):
		add(check.Fail("consumer_database", "the database of group "+name+" has no dedupe tables", d.command("apply")))
	case g.StoreErr != nil:
		add(d.reach("consumer_database", g.StoreErr, ""))
	case g.Store != nil:
		add(check.Pass("consumer_database", "the database of group "+name+" answers"))
		add(d.deadLettersCheck(name, g.Store))
	}
	if g.Err != nil {
		add(check.Unsure("consumer", fmt.Sprintf("the lag of group %s cannot be seen: %s", name, explain(g.Err)), ""))
		return
	}
	add(d.consumerCheck(name, g))
	add(d.edgeCheck(name, g))
}

func (d *diagnosis) consumerCheck(group string, g *observe.Group) check.Result {
	const name = "consumer"
	logs := "read the log of group " + group + "'s service"
	var behind, stalled time.Duration
	var where observe.Place
	for _, place := range g.Places {
		if place.Problem != "" {
			return check.Fail(name, fmt.Sprintf("group %s has stopped at %s: %s", group, place.Partition, place.Problem), logs)
		}
		age := place.Age(d.now)
		behind = max(behind, age)
		// A group that keeps no positions in its database does not say when it last moved.
		if age > max(d.maxLag, stalled) && (g.Members == 0 || d.now.Sub(place.MovedAt) > d.maxLag) {
			stalled, where = age, place
		}
	}
	waiting := words.Count(g.Lag(), "event") + " waiting"
	parked, parkedFor := d.dueInStore(g.Store)
	stored := fmt.Sprintf("%s waiting in its database, the oldest for %s", words.Count(parked, "event"), seconds(parkedFor))
	start := "start group " + group + "'s service"
	switch {
	case stalled > 0 && g.Members == 0:
		return check.Fail(name, fmt.Sprintf("group %s has no running consumer, and %s, the oldest for %s", group, waiting, seconds(stalled)), start)
	case parkedFor > d.maxLag && g.Members == 0:
		return check.Fail(name, fmt.Sprintf("group %s has no running consumer, and %s", group, stored), start)
	case stalled > 0:
		return check.Fail(name, fmt.Sprintf("group %s has stalled at offset %d of %s for %s, with %s",
			group, where.Next, where.Partition, seconds(stalled), waiting), logs+"; a handler may be blocked, or its database down")
	case behind > d.maxLag:
		return check.Warn(name, fmt.Sprintf("group %s moves, but is %s behind, with %s", group, seconds(behind), waiting), "")
	case parkedFor > d.maxLag:
		return check.Warn(name, fmt.Sprintf("group %s has %s", group, stored), logs+" if that number does not fall")
	}
	return check.Pass(name, fmt.Sprintf("group %s has %s", group, waiting))
}

// dueInStore counts the parked events that need no operator: those that were replayed, released, or set aside for being slow.
// The group's position has passed them, so they are in no lag. While there are dead letters, the held ones go with those.
func (d *diagnosis) dueInStore(store *deadletter.Summary) (events int64, age time.Duration) {
	if store == nil {
		return 0, 0
	}
	if events = store.Replaying; store.Dead == 0 {
		events += store.Held
	}
	if events == 0 {
		return 0, 0
	}
	return events, d.now.Sub(store.OldestWaiting)
}

// edgeCheck looks for records that Kafka will delete, or has deleted, before the group read them.
func (d *diagnosis) edgeCheck(group string, g *observe.Group) check.Result {
	const name = "consumer_retention"
	result := check.Pass(name, "Kafka keeps what group "+group+" has yet to read")
	for _, place := range g.Places {
		topic := d.Kafka.Topics[place.Partition.Topic]
		retention := time.Duration(topic.Number(observe.RetentionMillis)) * time.Millisecond
		keep := d.command("apply", "after raising the retention of "+place.Partition.Topic+" in its owner's file; then get the group going")
		switch age := place.Age(d.now); {
		case place.Next < place.Start:
			return check.Fail(name, fmt.Sprintf("Kafka has deleted %s of %s that group %s never read",
				words.Count(place.Start-place.Next, "record"), place.Partition, group), d.acceptGap(group, g))
		case retention > 0 && age.Seconds() > nearEdge*retention.Seconds():
			result = check.Fail(name, fmt.Sprintf("group %s has yet to read a record of %s that is %s old, and Kafka deletes it at %s",
				group, place.Partition, seconds(age), seconds(retention)), keep)
		case topic.Number(observe.RetentionBytes) > 0 && place.Start > 0 && age > d.maxLag &&
			float64(place.Lag) > nearEdge*float64(place.End-place.Start):
			result = check.Fail(name, fmt.Sprintf("group %s has yet to read %d of the %d records that retention.bytes leaves in %s",
				group, place.Lag, place.End-place.Start, place.Partition), keep)
		}
	}
	return result
}

func (d *diagnosis) acceptGap(group string, g *observe.Group) string {
	const resend = "outbox-ctl republish sends the rows that the outbox still has"
	if g.Store == nil || len(g.Store.Positions) == 0 {
		return "reset the group's offsets in Kafka; " + resend
	}
	return d.command("seek --group "+check.ShellWord(group)+" --accept-gap", resend)
}

func (d *diagnosis) deadLettersCheck(group string, store *deadletter.Summary) check.Result {
	const name = "dead_letters"
	if store.Dead == 0 {
		return check.Pass(name, "group "+group+" has no dead letters")
	}
	flag := " --group " + check.ShellWord(group)
	cause := fmt.Sprintf("group %s has %s, the oldest for %s", group, words.Count(store.Dead, "dead letter"), seconds(d.now.Sub(store.OldestDead)))
	if store.Held > 0 {
		cause += ", holding back " + words.Count(store.Held, "later event")
	}
	return check.Warn(name, cause, d.command("dlt list"+flag)+"\n"+d.command("dlt replay"+flag, "once the cause is gone"))
}

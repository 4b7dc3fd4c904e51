package consumer

import (
	"context"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/outbox/outbox/internal/record"
)

// maxLinks is what the SDK keeps by default.
const maxLinks = 128

type tracing struct {
	tracer trace.Tracer
	// always gives a span to events with no traceparent too. A span costs allocations even where nothing records it.
	always bool
}

func newTracing(config Config) tracing {
	if config.TracerProvider != nil {
		return tracing{tracer: config.TracerProvider.Tracer(instrumentation), always: true}
	}
	return tracing{tracer: otel.Tracer(instrumentation)}
}

// startSpan begins the span of a handler's call, or returns nil. One event's span continues the writer's trace; a batch
// handler's links to its events' traces.
func (t tracing) startSpan(ctx context.Context, events []*Event) (context.Context, trace.Span) {
	var links []trace.Link
	for _, ev := range events {
		if ev.Traceparent != "" && len(links) < maxLinks {
			writer := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": ev.Traceparent})
			links = append(links, trace.LinkFromContext(writer))
		}
	}
	if links == nil && !t.always {
		return ctx, nil
	}

	first := events[0]
	attributes := []attribute.KeyValue{
		attribute.String("messaging.system", "kafka"),
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.consumer.group.name", first.Group),
	}
	var parent trace.SpanContext // not the span, if any, that Run was called in
	if first.handler.Batch {
		attributes = append(attributes, attribute.Int("messaging.batch.message_count", len(events)))
	} else {
		if links != nil {
			parent, links = links[0].SpanContext, nil
		}
		attributes = append(attributes,
			attribute.String("messaging.message.id", first.ID),
			attribute.String("messaging.destination.name", first.Record.Topic),
			attribute.String("messaging.destination.partition.id", strconv.Itoa(int(first.Record.Partition))),
			attribute.Int64("messaging.kafka.offset", first.Record.Offset))
	}
	return t.tracer.Start(trace.ContextWithSpanContext(ctx, parent), "process "+first.handler.Type,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attributes...), trace.WithLinks(links...))
}

func endSpan(span trace.Span, f *fault) {
	if span == nil {
		return
	}
	if f != nil {
		span.SetStatus(codes.Error, record.Excerpt(f.err.Error(), 1<<10))
	}
	span.End()
}

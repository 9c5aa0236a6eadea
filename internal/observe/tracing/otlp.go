package tracing

import (
	"encoding/binary"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// The numbers of the fields in OTLP's .proto files, named by message and field.
const (
	requestResourceSpans = 1
	resourceSpansSource  = 1 // its resource
	resourceSpansScopes  = 2
	resourceAttributes   = 1
	scopeSpansScope      = 1
	scopeSpansSpans      = 2
	scopeName            = 1
	scopeVersion         = 2
	spanTraceID          = 1
	spanID               = 2
	spanTraceState       = 3
	spanParentID         = 4
	spanName             = 5
	spanKind             = 6
	spanStart            = 7
	spanEnd              = 8
	spanAttributes       = 9
	spanStatus           = 15
	spanFlags            = 16
	statusMessage        = 2
	statusCode           = 3
	pairKey              = 1
	pairValue            = 2
	valueString          = 1
	valueInt             = 3
	responsePartial      = 1
	partialRejected      = 1
	partialMessage       = 2
)

const (
	statusCodeError = 2
	// A span's flags hold these above those of its traceparent.
	flagKnowsIfRemote = 0x100
	flagRemoteParent  = 0x200
)

// appendRequest appends an ExportTraceServiceRequest. The spans are one Tracer's, and there is at least one.
func appendRequest(m message, spans []sdk.ReadOnlySpan, version string) message {
	m, resourceSpans := m.open(requestResourceSpans)
	m, resource := m.open(resourceSpansSource)
	m = appendAttributes(m, resourceAttributes, spans[0].Resource().Attributes()).close(resource)
	m, scopeSpans := m.open(resourceSpansScopes)
	m, scope := m.open(scopeSpansScope)
	m = m.text(scopeName, spans[0].InstrumentationScope().Name).text(scopeVersion, version).close(scope)
	for _, span := range spans {
		m = appendSpan(m, span)
	}
	return m.close(scopeSpans).close(resourceSpans)
}

func appendSpan(m message, s sdk.ReadOnlySpan) message {
	m, span := m.open(scopeSpansSpans)
	own := s.SpanContext()
	traceID, id, parentID := own.TraceID(), own.SpanID(), s.Parent().SpanID()
	m = m.text(spanTraceID, string(traceID[:])).text(spanID, string(id[:]))
	if state := own.TraceState(); state.Len() > 0 {
		m = m.text(spanTraceState, state.String())
	}
	flags := uint32(own.TraceFlags()) | flagKnowsIfRemote
	if parentID.IsValid() {
		m, flags = m.text(spanParentID, string(parentID[:])), flags|flagRemoteParent
	}
	m = binary.LittleEndian.AppendUint32(m.tag(spanFlags, wireFixed32), flags)
	m = m.text(spanName, s.Name()).number(spanKind, int64(s.SpanKind())) // the SDK numbers the kinds as OTLP does
	m = m.time(spanStart, s.StartTime()).time(spanEnd, s.EndTime())
	m = appendAttributes(m, spanAttributes, s.Attributes())
	if failure := s.Status(); failure.Code == codes.Error {
		var status int
		m, status = m.open(spanStatus)
		m = m.text(statusMessage, failure.Description).number(statusCode, statusCodeError).close(status)
	}
	return m.close(span)
}

// appendAttributes knows the two types that relay's attributes have.
func appendAttributes(m message, field uint64, attrs []attribute.KeyValue) message {
	for i := range attrs {
		a := &attrs[i]
		var pair, value int
		m, pair = m.open(field)
		m, value = m.text(pairKey, string(a.Key)).open(pairValue)
		if a.Value.Type() == attribute.INT64 {
			m = m.number(valueInt, a.Value.AsInt64())
		} else {
			m = m.text(valueString, a.Value.AsString())
		}
		m = m.close(value).close(pair)
	}
	return m
}

// readResponse reads an ExportTraceServiceResponse. Whatever is not one rejects nothing.
func readResponse(m message) (rejected uint64, remark string) {
	_, partial := m.find(responsePartial)
	rejected, _ = partial.find(partialRejected)
	_, text := partial.find(partialMessage)
	return rejected, string(text)
}

// message is a protocol buffer. The methods that return one append a field, as append does.
type message []byte

// The wire types.
const (
	wireVarint  = 0
	wireFixed64 = 1
	wireLength  = 2
	wireFixed32 = 5
)

func (m message) tag(field, wire uint64) message { return binary.AppendUvarint(m, field<<3|wire) }

func (m message) number(field uint64, n int64) message {
	return binary.AppendUvarint(m.tag(field, wireVarint), uint64(n))
}

func (m message) time(field uint64, t time.Time) message {
	return binary.LittleEndian.AppendUint64(m.tag(field, wireFixed64), uint64(t.UnixNano()))
}

func (m message) text(field uint64, s string) message {
	return append(binary.AppendUvarint(m.tag(field, wireLength), uint64(len(s))), s...)
}

// open begins a nested message, and returns where, for close. It leaves one byte for the length.
func (m message) open(field uint64) (_ message, start int) {
	m = append(m.tag(field, wireLength), 0)
	return m, len(m)
}

// close fills in a nested message's length, and makes room for that if it takes more than a byte.
func (m message) close(start int) message {
	size := len(m) - start
	if size < 1<<7 {
		m[start-1] = byte(size)
		return m
	}
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(m, start-1, start, length[:binary.PutUvarint(length[:], uint64(size))]...)
}

// find returns a field's number or its content, which may be cut short. It gives
// up at a wire type that no response has.
func (m message) find(field uint64) (number uint64, content message) {
	for {
		tag, tagSize := binary.Uvarint(m)
		if tagSize <= 0 || tag&7 != wireVarint && tag&7 != wireLength {
			return 0, nil
		}
		value, valueSize := binary.Uvarint(m[tagSize:])
		if valueSize <= 0 {
			return 0, nil
		}
		m, number, content = m[tagSize+valueSize:], value, nil
		if tag&7 == wireLength {
			size := min(value, uint64(len(m)))
			m, number, content = m[size:], 0, m[:size]
		}
		if tag>>3 == field {
			return number, content
		}
	}
}

package job

import "bytes"

// Traceparent is the name of the field that carries a trace's id.
const Traceparent = "traceparent"

// TraceIDOf returns the trace's id from a W3C traceparent, VERSION-TRACE-PARENT-FLAGS.
// It returns "" for an invalid one, which the specification says to ignore.
func TraceIDOf(traceparent []byte) string {
	const form = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx"
	if len(traceparent) < len(form) {
		return ""
	}
	for i, b := range traceparent[:len(form)] {
		if isHex := '0' <= b && b <= '9' || 'a' <= b && b <= 'f'; form[i] == 'x' && !isHex || form[i] == '-' && b != '-' {
			return ""
		}
	}
	version, trace, parent, more := traceparent[:2], traceparent[3:35], traceparent[36:52], traceparent[len(form):]
	isZero := func(id []byte) bool { return len(bytes.TrimLeft(id, "0")) == 0 }
	if string(version) == "ff" || isZero(trace) || isZero(parent) || len(more) > 0 && (isZero(version) || more[0] != '-') {
		return ""
	}
	return string(trace)
}

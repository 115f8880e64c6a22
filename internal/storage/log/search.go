package log

import (
	"strings"

	"sluice/internal/message"
)

// Contains reports whether text is part of the letter's error, topic or payload, in any letter case.
func (l *Letter) Contains(text string) bool {
	text = strings.ToLower(text)
	if text == "" || strings.Contains(strings.ToLower(l.Error+" "+l.Topic), text) {
		return true
	}
	var call message.Call
	return call.Unmarshal(l.Call) == nil && strings.Contains(strings.ToLower(string(call.Message.Payload)), text)
}

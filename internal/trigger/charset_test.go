package trigger_test

import "testing"

func TestADeadLetterIsReadRightOnceCharsetIsSet(t *testing.T) {
	t.Parallel()
	const stages = "decode: json\nmap: '[value.u, text, len(payload)]'"
	r := newRig(t, stages, none{})
	r.send("a", "{\"u\":\"\xb0C\"}")
	letter := r.wantDead("set charset")[0]
	r.edit(stages + "\ncharset: latin1")
	r.replay(&letter)
	r.want(`["°C","{\"u\":\"°C\"}",10]`)
}

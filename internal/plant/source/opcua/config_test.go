package opcua_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/testing/testbed"
)

func TestCheckNamesTheMistakeInAServer(t *testing.T) {
	t.Parallel()
	dir, certs := t.TempDir(), testbed.NewCertificates(t)
	must(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("no certificate"), 0o600))
	for keys, want := range map[string]string{
		"url: press": "",
		"url: 'opc.tcp://press:4840/UA/Server', trust: '" + strings.Repeat("AB:", 31) + "AB'": "",
		"url: 'http://press'":                                     "write opc.tcp://HOST:PORT",
		"url: 'opc.tcp://me:hush@press'":                          "use username and password",
		"url: press, trust: 'sha256:abc'":                         "64 hex digits",
		"url: press, trust: " + strings.Repeat("ab", 20):          "64 hex digits",
		"url: press, trust: absent.der":                           "absent.der",
		"url: press, trust: notes.txt":                            "not a certificate",
		"url: press, password: hush":                              "add username",
		"url: press, cert: a.pem":                                 "cert and key go together",
		"url: press, security: none, policy: Basic256":            "no effect with security: none",
		fmt.Sprintf("url: a, cert: %q, key: %[1]q", certs.CA):     "not an RSA key",
		fmt.Sprintf("url: a, user_cert: %q, user_key: x", "none"): "check user_cert and user_key",
	} {
		_, k := checkServer(dir, keys)
		got := fmt.Sprint(k.Err())
		if (k.Err() == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s gives %s, want %q", keys, got, want)
		}
	}
}

func TestAServerOfAnotherProtocolIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(nil)
	defer web.Close()
	got := read(t, open(t, t.TempDir(), "url: %q, security: none, timeout: 1s", web.Listener.Addr()), "Force")
	if !matches(got, "down: OPC UA port") && !matches(got, "down: no answer within 1s") {
		t.Errorf("got %s", got)
	}
}

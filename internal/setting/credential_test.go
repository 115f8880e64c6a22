package setting_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/setting"
)

func decodeToken(dir, yaml string) (setting.Credential, error) {
	var account struct {
		Token setting.Credential `yaml:"token" required:"true"`
	}
	k := setting.NewChecker(dir)
	setting.Decode(setting.Parse("sluice.yaml", []byte(yaml), k), &account, k)
	return account.Token, k.Err()
}

func TestCredentialTakesExactlyOneForm(t *testing.T) {
	t.Parallel()
	for yaml, want := range map[string]string{
		`{token: a, token_file: b}`: "keep one of the two",
		`{}`:                        "add it, or token_file",
		`{token: ""}`:               "missing or empty",
		`{token_fiel: a}`:           `did you mean "token_file"`,
	} {
		if _, err := decodeToken("", yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}

func TestCredentialFileIsReadEveryTime(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	token, err := decodeToken(dir, `token_file: token.txt`)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := token.Read(); err == nil || !strings.Contains(err.Error(), "set token_file") {
		t.Errorf("with no file: %v", err)
	}
	for _, c := range []struct{ content, secret, problem string }{
		{"first\n", "first", ""},
		{"\ufeff second \r\n", " second ", ""},
		{"\n", "", "is empty"},
		{"\xff\xfea\x00", "", "UTF-16"},
		{strings.Repeat("x", 1<<17), "", "larger than"},
	} {
		if err := os.WriteFile(filepath.Join(dir, "token.txt"), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		secret, err := token.Read()
		if secret != c.secret || (err != nil) != (c.problem != "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%.20q: got %.20q, %v", c.content, secret, err)
		}
	}
}

package setting

import "testing"

func TestHideFindsAnEscapedSecret(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ secret, text, want string }{
		{"a/b+c&d=", `bad a/b+c&d= at \/x%20`, `bad *** at \/x%20`},
		{"a/b+c&d=", `"a\/b\u002Bc\u0026d="`, `"***"`},
		{"a/b+c&d=", `a&#x2F;b&#43;c&amp;d=`, `***`},
		{"a/b+c&d=", `a%2Fb%2bc%26d%3D, a%252Fb%252Bc%2526d%253D, a/b+c&d=`, `***, ***, ***`},
		{"a/b+c&d=", `a\\\/b+c\\u0026amp;d=`, `***`},
		{"a/b+c&d=", `no a\/b%20 &amp; \u00e4`, `no a\/b%20 &amp; \u00e4`},
		{"ä <🌡>", `\u00e4 <\ud83c\udf21> %C3%A4+%3C%F0%9F%8C%A1%3E &auml; &lt;🌡&gt;`, `*** *** ***`},
		{`it's"\`, `"it\'s\"\\"`, `"***"`},
		{"50%41/x", `50%41\/x 50%2541%2Fx`, `*** ***`},
	} {
		// The secret "2" is part of several escapes, and must not break them.
		secrets := Secrets{"", c.secret}
		if c.want == "***" {
			secrets = append(secrets, "2")
		}
		if got := secrets.Hide(c.text); got != c.want {
			t.Errorf("%s in %s: got %s, want %s", c.secret, c.text, got, c.want)
		}
	}
}

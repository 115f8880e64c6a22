package setting

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
)

// maxCredential is the size of the largest file that is taken for a password or token.
const maxCredential = 64 << 10

// fileSuffix turns the key of a Credential into the key of its file.
const fileSuffix = "_file"

// Credential is a password or token. A field of this type with the key NAME gives
// the config two keys: NAME for the secret itself, and NAME_file for a file that holds it.
type Credential struct {
	Secret Secret
	File   string

	// key is the name of the file's key, for errors.
	key string
}

// Given reports whether the config has the credential in either form.
func (c Credential) Given() bool { return c.Secret != "" || c.File != "" }

// Read gives the secret, which is empty if the config has none. It reads the file
// every time: call it at each sign-in, so that a renewed secret needs no reload.
func (c Credential) Read() (string, error) {
	if c.File == "" {
		return c.Secret.Reveal(), nil
	}
	content, err := readStart(c.File, maxCredential+1)
	if err != nil {
		return "", fmt.Errorf("%w; set %s to a file that Sluice can read", err, c.key)
	}
	secret := strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
	switch {
	case secret == "":
		return "", fmt.Errorf("%s is empty; write the secret into it, or change %s", c.File, c.key)
	case len(content) > maxCredential:
		return "", fmt.Errorf("%s is larger than %d KiB; set %s to a file that holds only the secret", c.File, maxCredential>>10, c.key)
	case strings.HasPrefix(secret, "\xff\xfe"), strings.HasPrefix(secret, "\xfe\xff"):
		return "", fmt.Errorf("%s is saved as UTF-16; save it as UTF-8", c.File)
	}
	return secret, nil
}

func readStart(path string, size int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, size))
}

// credentialKeys gives the two keys of a Credential field. Neither is required by itself.
func credentialKeys(field Key) []Key {
	secret := Key{Name: field.Name, Type: reflect.TypeFor[Secret](), Doc: field.Doc, credential: &field}
	file := Key{
		Name: field.Name + fileSuffix, Type: reflect.TypeFor[string](),
		Doc: "In place of `" + field.Name + "`: a file that holds it, read again at each sign-in.",
	}
	secret.index, file.index = slices.Concat(field.index, []int{0}), slices.Concat(field.index, []int{1})
	return []Key{secret, file}
}

// checkCredential finishes the Credential field of the struct v, once the mapping n is decoded.
func (k *Checker) checkCredential(n *Node, v reflect.Value, field Key, pos Pos) {
	c := v.FieldByIndex(field.index).Addr().Interface().(*Credential)
	c.File, c.key = k.Path(c.File), field.Name+fileSuffix
	switch {
	case c.Secret != "" && c.File != "":
		k.Errorf(n.Get(c.key).Pos, "both %s and %s are set; keep one of the two", field.Name, c.key)
	case field.Required && !c.Given():
		k.Errorf(pos, "%s is missing or empty; add it, or %s", field.Name, c.key)
	}
}

package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	"sluice/internal/setting"
)

// Hash is a short digest of the whole config as it is written. The values of variables
// are left out, so that machines with the same files agree, and so that the hash
// cannot be used to test a guess at a secret in the environment.
func (c *Config) Hash() string {
	digest := sha256.New()
	digestWritten(digest, c.Place.Node())
	return hex.EncodeToString(digest.Sum(nil)[:6])
}

func digestWritten(w io.Writer, n *setting.Node) {
	if n == nil {
		return
	}
	fmt.Fprintf(w, "%d%q(", n.Kind, n.Written())
	for _, item := range n.Items {
		digestWritten(w, item)
	}
	for _, f := range n.Fields {
		fmt.Fprintf(w, "%q", f.Name)
		digestWritten(w, f.Value)
	}
	fmt.Fprint(w, ")")
}

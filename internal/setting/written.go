package setting

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
)

// WrittenFingerprint is Fingerprint with each variable as its name and not its value.
func (n *Node) WrittenFingerprint() string {
	digest := sha256.New()
	n.digestWritten(digest)
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

func (n *Node) digestWritten(w io.Writer) {
	if n == nil {
		return
	}
	fmt.Fprintf(w, "%d%q%s(", n.Kind, n.Written(), n.depends)
	for _, item := range n.Items {
		item.digestWritten(w)
	}
	for _, f := range n.Fields {
		fmt.Fprintf(w, "%q", f.Name)
		f.Value.digestWritten(w)
	}
	fmt.Fprint(w, ")")
}

package opcua

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gopcua/opcua/ua"

	"sluice/internal/phrase"
)

// node is a node id as the config has it (Part 6, 5.3.1.11). A namespace URI gets
// its index anew in each session, since a restart may change that.
type node struct {
	uri string
	// index counts only if uri is empty.
	index uint16
	// identifier is such as s=Force.
	identifier string
}

func parseNode(text string) (node, error) {
	n := node{identifier: strings.TrimLeft(text, " ")}
	namespace, identifier, _ := strings.Cut(n.identifier, ";")
	if uri, ok := strings.CutPrefix(namespace, "nsu="); ok {
		if uri == "" {
			return n, errors.New("the namespace URI is empty")
		}
		n.uri, n.identifier = strings.NewReplacer("%3B", ";", "%3b", ";", "%25", "%").Replace(uri), identifier
	} else if digits, ok := strings.CutPrefix(namespace, "ns="); ok {
		index, err := strconv.ParseUint(digits, 10, 16)
		if err != nil {
			return n, errors.New("ns= takes a number up to 65535, and nsu= a URI")
		}
		n.index, n.identifier = uint16(index), identifier
	}
	n.identifier = strings.TrimLeft(n.identifier, " ")
	if len(n.identifier) < 3 || n.identifier[1] != '=' || !strings.Contains("isgb", n.identifier[:1]) {
		return n, errors.New("it has no identifier that starts with s=, i=, g= or b=")
	}
	_, err := n.at(0)
	if err != nil {
		return n, errors.New("i= takes a number, g= a GUID and b= base64")
	}
	return n, nil
}

// nodeOf gives the form of a server's node id that outlasts a restart.
func nodeOf(id *ua.NodeID, namespaces []string) node {
	n := node{index: id.Namespace(), identifier: id.String()}
	if n.index > 0 {
		_, n.identifier, _ = strings.Cut(n.identifier, ";")
		if int(n.index) < len(namespaces) && namespaces[n.index] != "" {
			n.uri, n.index = namespaces[n.index], 0
		}
	}
	return n
}

func (n node) String() string {
	switch {
	case n.uri != "":
		return "nsu=" + strings.NewReplacer("%", "%25", ";", "%3B").Replace(n.uri) + ";" + n.identifier
	case n.index > 0:
		return fmt.Sprintf("ns=%d;%s", n.index, n.identifier)
	}
	return n.identifier
}

func (n node) at(index uint16) (*ua.NodeID, error) {
	return ua.ParseNodeID("ns=" + strconv.Itoa(int(index)) + ";" + n.identifier)
}

// resolve gives the id on a server with these namespaces.
func (n node) resolve(namespaces []string) (*ua.NodeID, error) {
	if n.uri == "" {
		return n.at(n.index)
	}
	index := slices.Index(namespaces, n.uri)
	if index < 0 {
		known := strings.Join(namespaces[1:min(len(namespaces), 12)], ", ")
		return nil, fmt.Errorf("the server has no namespace %s; it has %s", n.uri, phrase.Printable(known))
	}
	return n.at(uint16(index))
}

package device

import (
	"net"
	"net/netip"
	"net/url"
)

// keyPlaceholder stands for a key that can no longer be shown.
const keyPlaceholder = "KEY"

// mostHosts bounds the addresses that are offered for one listener.
const mostHosts = 3

// Access is what a board needs. The key is given out only once.
type Access struct {
	Spec
	Key         string   `json:"key"`
	Topic       string   `json:"topic" doc:"Where a sensor publishes, or an actuator subscribes."`
	ReportTopic string   `json:"report_topic,omitempty" doc:"Where an actuator reports its state."`
	Listen      []string `json:"listen" nullable:"false" doc:"The addresses that the embedded broker listens on."`
	Addresses   []string `json:"addresses" nullable:"false" doc:"The same, with this machine's own addresses in place of 0.0.0.0."`
}

// Access says how a device's board connects, with the word KEY in place of its key.
func (r *Registry) Access(name string) (Access, error) {
	d, err := r.find(name)
	if err != nil {
		return Access{}, err
	}
	return r.access(d, keyPlaceholder), nil
}

func (r *Registry) access(d *device, key string) Access {
	a := Access{Spec: d.Spec, Key: key, Topic: readingPrefix + d.User + "/" + key, Listen: []string{}}
	if d.Kind == Actuator {
		a.Topic, a.ReportTopic = commandPrefix+d.User+"/"+key, a.Topic
	}
	if b := r.options.Broker(); b != nil {
		a.Listen = append(a.Listen, b.Addresses()...)
	}
	a.Addresses = reachable(a.Listen, ownHosts)
	return a
}

// reachable replaces each address that means "every interface" by those of the hosts.
func reachable(listen []string, hosts func() []string) []string {
	addresses := []string{}
	for _, address := range listen {
		u, err := url.Parse(address)
		if err != nil || u.Hostname() != "" && !net.ParseIP(u.Hostname()).IsUnspecified() {
			addresses = append(addresses, address)
			continue
		}
		for _, host := range hosts() {
			u.Host = net.JoinHostPort(host, u.Port())
			addresses = append(addresses, u.String())
		}
	}
	return addresses
}

// ownHosts gives this machine's IPv4 addresses on its networks, or else loopback.
func ownHosts() (hosts []string) {
	all, _ := net.InterfaceAddrs() // loopback stands in if the system does not say
	for _, a := range all {
		prefix, err := netip.ParsePrefix(a.String())
		if err == nil && prefix.Addr().Is4() && prefix.Addr().IsGlobalUnicast() && len(hosts) < mostHosts {
			hosts = append(hosts, prefix.Addr().String())
		}
	}
	if len(hosts) == 0 {
		return []string{"127.0.0.1"}
	}
	return hosts
}

package setting

import (
	"net"
	"net/netip"
)

// CheckHTTPListener validates the keys listen, tls and behind_proxy of the section at place.
func (k *Checker) CheckHTTPListener(place Place, listen string, tls *TLS, behindProxy bool) {
	tls.Check(k)
	if tls != nil && tls.Cert == "" {
		k.Errorf(place.At("tls"), "serving HTTPS needs a certificate; write tls: {cert: FILE, key: FILE}")
	}
	host, port, err := net.SplitHostPort(listen)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil {
		k.Errorf(place.At("listen"), "%q is not an address; write a host and a port, such as 127.0.0.1:8480", listen)
		return
	}
	address, _ := netip.ParseAddr(host)
	if host != "localhost" && !address.IsLoopback() && tls == nil && !behindProxy {
		k.Errorf(place.At("listen"), "on %s passwords and tokens would cross the network unencrypted; "+
			"add tls, or behind_proxy: true if a proxy does the TLS", listen)
	}
}

package http

import (
	"fmt"
	"net/http"

	"sluice/internal/message"
)

// sortStatus gives the severity and the remedy of a status that is neither a
// success nor a redirect to follow. The statuses in numbers are in no RFC; common
// servers and proxies send them.
func sortStatus(code int, hasRetryAfter bool, earlier tries) (message.Severity, string) {
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusNetworkAuthenticationRequired,
		419, 440, 498, 561: // an expired session or token (Laravel, IIS, ArcGIS); a load balancer's failed sign-in (AWS)
		return message.IsOutage, "check the credentials, and what they may do"
	case http.StatusPaymentRequired, 509: // 509: a hosting plan's bandwidth is used up
		return message.IsOutage, "check the account's plan and quota"
	case http.StatusTooManyRequests, 420, 430, 529:
		return message.IsOutage, "set rate to stay within the server's limit"
	case http.StatusUpgradeRequired, http.StatusHTTPVersionNotSupported, 464, 495, 496, 497: // 464: AWS; the others: nginx
		return message.IsOutage, "check the scheme and port in url, and tls"
	case http.StatusInsufficientStorage:
		return message.IsOutage, "free some space on the server"
	case http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusLocked, http.StatusTooEarly, http.StatusServiceUnavailable,
		521, 522, 523, 525, 526, 530, 540: // Cloudflare cannot reach the server; 540: a paused project (Supabase)
		return message.IsOutage, "check the server"
	case http.StatusConflict:
		switch {
		case hasRetryAfter || earlier.mayBeRunning():
			return message.IsOutage, "the server is still working on an earlier try; raise timeout if it needs longer"
		case earlier.calls > 0:
			return message.IsFault, ifSuccess(code)
		}
		return message.IsRejection, ifSuccess(code) + ", or else change the trigger's map"
	case http.StatusRequestEntityTooLarge:
		if hasRetryAfter { // RFC 9110, 15.5.14: the condition is temporary
			return message.IsOutage, "the server asks to wait"
		}
		return message.IsRejection, "send less, or raise the limit of the server or its proxy"
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusGone:
		return message.IsRejection, "check url and method"
	}
	switch {
	case isCutOff(code):
		return message.IsOutage, "check the server"
	case code < 400:
		return message.IsRejection, ifSuccess(code) + ", or else check url"
	case code < 500:
		return message.IsRejection, "change the trigger's map or the headers to suit the server"
	}
	return message.IsFault, "see the server's log"
}

// isCutOff reports whether a proxy answers with code when it has lost the server's
// own answer, so that the server may have the call.
func isCutOff(code int) bool {
	switch code {
	case http.StatusBadGateway, http.StatusGatewayTimeout,
		444, 460, 499, 520, 524, 527, 598, 599: // time-outs and closed connections at nginx, AWS, Cloudflare and others
		return true
	}
	return false
}

// asksToWait reports whether an outage with code says nothing against the call itself.
func asksToWait(code int) bool {
	switch code {
	case http.StatusProxyAuthRequired, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests, 420, 430, 529:
		return true
	}
	return false
}

func ifSuccess(code int) string {
	return fmt.Sprintf("if this means that the server has the call, add success: [%d] to the http settings", code)
}

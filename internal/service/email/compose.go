package email

import (
	"encoding/base64"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"time"
	"unicode"

	gomail "github.com/wneessen/go-mail"

	"sluice/internal/message"
)

// maxSubject is the number of characters at which a subject is cut.
const maxSubject = 250

// compose makes the e-mail for call. It is the same at every try.
func (c *Config) compose(call *message.Call) (_ *gomail.Msg, err error) {
	m := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	m.FromMailAddress(c.from)
	var recipients []*mail.Address
	for _, t := range c.to {
		text, err := t.Fill(nil, call)
		if err != nil {
			return nil, err
		}
		address, err := mail.ParseAddress(string(text))
		if err != nil {
			return nil, message.Rejection(fmt.Errorf("%.80q is not one e-mail address; change the expression in to", text))
		}
		recipients = append(recipients, address)
	}
	m.ToMailAddress(recipients...)

	subject, text := []byte(call.Key), call.Body()
	if c.subject != nil {
		if subject, err = c.subject.Fill(nil, call); err != nil {
			return nil, err
		}
	}
	if c.text != nil {
		if text, err = c.text.Fill(nil, call); err != nil {
			return nil, err
		}
	}
	m.Subject(subjectLine(string(subject)))
	m.SetBodyString(gomail.TypeTextPlain, strings.ToValidUTF8(string(text), "\ufffd"))
	m.SetDateWithValue(time.Unix(0, call.Time).UTC())
	m.SetMessageIDWithValue(call.ID.String() + c.from.Address[strings.LastIndexByte(c.from.Address, '@'):])
	m.SetGenHeader("Auto-Submitted", "auto-generated") // RFC 3834: no out-of-office replies
	return m, nil
}

// subjectLine makes text one short line, which a mail program shows as it is.
func subjectLine(text string) string {
	line := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " "))
	if len(line) > maxSubject {
		line = append(line[:maxSubject-1], '…')
	}
	if !strings.Contains(text, "=?") {
		return string(line)
	}
	// Text that looks like an encoded word (RFC 2047) would be decoded, unless it is encoded itself.
	const perWord = 11 // characters, so that a word stays within its 75 bytes
	var words []string
	for part := range slices.Chunk(line, perWord) {
		words = append(words, "=?UTF-8?b?"+base64.StdEncoding.EncodeToString([]byte(string(part)))+"?=")
	}
	return strings.Join(words, " ")
}

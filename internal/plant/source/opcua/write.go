package opcua

import (
	"context"
	"errors"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"sluice/internal/plant/source"
	"sluice/internal/value"
)

// Write implements source.Writer. It first asks for the namespaces and the node's type,
// since a download to the controller may have changed either. That also finds most
// dead links while it is still certain that nothing was written.
func (c *client) Write(ctx context.Context, address source.Address, v value.Value) error {
	var s *session
	var write *ua.WriteValue
	var refusal error
	err := c.inSession(ctx, func(current *session) error {
		s = current
		err := s.probe(ctx)
		if err == nil {
			write, err = s.prepareWrite(ctx, address.(*Address).node, v)
		}
		if errors.Is(err, source.ErrRefused) {
			refusal, err = err, nil
		}
		return err
	})
	switch {
	case err != nil:
		return source.NotSent(err)
	case refusal != nil:
		return refusal
	case ctx.Err() != nil:
		return source.NotSent(c.server.explain(ctx.Err()))
	}

	answer, err := call[*ua.WriteResponse](ctx, s, &ua.WriteRequest{NodesToWrite: []*ua.WriteValue{write}})
	code, isStatus := statusIn(err)
	switch {
	case err == nil && len(answer.Results) == 1:
		return writeOutcome(answer.Results[0] & codeMask)
	case err == nil:
		return errors.New("the server's answer has no result")
	case code == ua.StatusBadSessionIDInvalid || code == ua.StatusBadSessionNotActivated:
		return source.NotSent(c.server.explain(err))
	case isStatus && s.alive.Err() == nil:
		return writeOutcome(code)
	}
	s.fail(err) // This drops the request if it has yet to leave this machine.
	<-s.closed
	return c.server.explain(err)
}

// writeOutcome sorts the results of a write (Part 4, 5.10.4). Any that is not known to
// mean "no effect", such as a gateway's time-out, leaves the outcome unknown.
func writeOutcome(code ua.StatusCode) error {
	err := errors.New(describeStatus(code))
	switch code {
	case ua.StatusGoodCompletesAsynchronously:
		return errors.New("the server has passed the value on, but does not know whether the equipment took it")
	case ua.StatusBadNotWritable, ua.StatusBadUserAccessDenied, ua.StatusBadTypeMismatch, ua.StatusBadOutOfRange,
		ua.StatusBadNodeIDUnknown, ua.StatusBadNodeIDInvalid, ua.StatusBadAttributeIDInvalid, ua.StatusBadWriteNotSupported,
		ua.StatusBadIndexRangeInvalid, ua.StatusBadIndexRangeNoData, ua.StatusBadSecurityModeInsufficient,
		ua.StatusBadInvalidArgument, ua.StatusBadNotSupported, ua.StatusBadServiceUnsupported, ua.StatusBadRequestTooLarge:
		return source.Refused(err)
	case ua.StatusBadTooManyOperations, ua.StatusBadNotConnected, ua.StatusBadOutOfService:
		return source.NotSent(err)
	}
	if code&(severityBad|severityUncertain) != 0 {
		return err
	}
	return nil
}

// prepareWrite puts v in the node's own type.
func (s *session) prepareWrite(ctx context.Context, n node, v value.Value) (*ua.WriteValue, error) {
	target, err := s.resolve(n)
	if err != nil {
		return nil, source.Refused(err)
	}
	facts, err := s.read(ctx, []*ua.ReadValueID{attribute(target, ua.AttributeIDDataType), attribute(target, ua.AttributeIDValueRank)})
	if err != nil {
		return nil, err
	}
	dataType, ok := facts[0].Value.Value().(*ua.NodeID)
	if !ok {
		return nil, source.Refused(errors.New(describeStatus(facts[0].Status)))
	}
	rank, ok := facts[1].Value.Value().(int32)
	if !ok {
		rank = -2 // any
	}
	kind, err := s.builtinType(ctx, dataType)
	if err == nil && kind == ua.TypeIDVariant {
		kind, err = s.presentType(ctx, target, v)
	}
	if err != nil {
		return nil, err
	}
	variant, err := variantOf(v, kind, rank)
	if err != nil {
		return nil, source.Refused(err)
	}
	// Many servers refuse a write that has a status or a time.
	data := &ua.DataValue{EncodingMask: ua.DataValueValue, Value: variant}
	return &ua.WriteValue{NodeID: target, AttributeID: ua.AttributeIDValue, Value: data}, nil
}

// builtinType follows a data type, such as Duration or a vendor's WORD, up to the type in
// which it is sent. It gives TypeIDVariant for one, such as Number, that allows several.
func (s *session) builtinType(ctx context.Context, dataType *ua.NodeID) (ua.TypeID, error) {
	for range maxDepth {
		switch number := dataType.IntID(); {
		case dataType.Namespace() != 0 || number > id.Enumeration:
		case number == id.Enumeration:
			return ua.TypeIDInt32, nil
		case number == 0 || number >= id.BaseDataType:
			return ua.TypeIDVariant, nil
		default:
			return ua.TypeID(number), nil
		}
		parents, err := s.references(ctx, []*ua.NodeID{dataType}, id.HasSubtype, ua.BrowseDirectionInverse)
		if err != nil || len(parents[0]) == 0 {
			return ua.TypeIDVariant, err
		}
		dataType = parents[0][0].NodeID.NodeID
	}
	return ua.TypeIDVariant, nil
}

// presentType is that of the node's value, or if it has none, the one that is natural for v.
func (s *session) presentType(ctx context.Context, target *ua.NodeID, v value.Value) (ua.TypeID, error) {
	present, err := s.read(ctx, []*ua.ReadValueID{attribute(target, ua.AttributeIDValue)})
	if err != nil {
		return 0, err
	}
	if kind := present[0].Value.Type(); kind != ua.TypeIDNull {
		return kind, nil
	}
	for v.Kind() == value.KindList && v.Len() > 0 {
		v = v.Items()[0]
	}
	return map[value.Kind]ua.TypeID{
		value.KindBool: ua.TypeIDBoolean, value.KindInt: ua.TypeIDInt64, value.KindUint: ua.TypeIDUint64,
		value.KindFloat: ua.TypeIDDouble, value.KindString: ua.TypeIDString, value.KindBytes: ua.TypeIDByteString,
		value.KindTime: ua.TypeIDDateTime,
	}[v.Kind()], nil
}

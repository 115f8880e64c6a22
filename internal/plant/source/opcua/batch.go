package opcua

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gopcua/opcua/ua"
)

// inBatches sends operations in requests of at most limit, and gives a result for each.
// A request that is too much for either side is halved, until a single operation that is
// to blame gets the result that tooLarge makes.
func inBatches[O, R any](
	s *session, limit *atomic.Int64, operations []O, send func([]O) ([]R, error), tooLarge func() R,
) ([]R, error) {
	all := make([]R, 0, len(operations))
	for size := len(operations); len(all) < len(operations); {
		size = min(size, int(limit.Load()), len(operations)-len(all))
		results, err := send(operations[len(all):][:size])
		switch {
		case err == nil && len(results) != size:
			return nil, fmt.Errorf("the server gave %d results for %d nodes", len(results), size)
		case err == nil:
			all = append(all, results...)
			size *= 2
		case size > 1 && errors.Is(err, ua.StatusBadTooManyOperations):
			limit.Store(int64(size / 2))
		case !s.oversized(err):
			return nil, err
		case size > 1:
			size /= 2
		default:
			all = append(all, tooLarge())
		}
	}
	return all, nil
}

// oversized reports whether a request or its answer was too large, or could not be
// decoded, while the session is well.
func (s *session) oversized(err error) bool {
	if s.alive.Err() != nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	code, isStatus := statusIn(err)
	switch code {
	case ua.StatusBadEncodingLimitsExceeded, ua.StatusBadEncodingError, ua.StatusBadDecodingError,
		ua.StatusBadRequestTooLarge, ua.StatusBadResponseTooLarge, ua.StatusBadTCPMessageTooLarge:
		return true
	}
	return !isStatus // gopcua's own limits and decoding errors have no code.
}

// read gives a result for each attribute. Its Value is never nil.
func (s *session) read(ctx context.Context, attributes []*ua.ReadValueID) ([]*ua.DataValue, error) {
	return inBatches(s, &s.readLimit, attributes, func(batch []*ua.ReadValueID) ([]*ua.DataValue, error) {
		request := &ua.ReadRequest{TimestampsToReturn: ua.TimestampsToReturnBoth, NodesToRead: batch}
		answer, err := call[*ua.ReadResponse](ctx, s, request)
		if err != nil {
			return nil, err
		}
		return answer.Results, nil
	}, func() *ua.DataValue {
		return &ua.DataValue{Value: &ua.Variant{}, Status: ua.StatusBadEncodingLimitsExceeded}
	})
}

package jetstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

// Format is the version of all that is kept in JetStream. Each stream has it in its
// metadata. This Sluice reads the records of every earlier format as they are.
const Format = 2

const formatKey = "sluice.format"

// An account may require a size limit for every stream, which the server reserves.
// The default is then 1/streamShare of the account's storage, up to mostStreamBytes.
const (
	codeMaxBytesRequired = 10113
	streamShare          = 64
	mostStreamBytes      = 256 << 20
	leaseBytes           = 4 << 20
)

// stream opens a stream, or creates it from want and the settings that all streams
// share. None allows direct reads, so only its leader answers them.
func (s *Store) stream(ctx context.Context, token, subject string, want jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := s.js.Stream(ctx, s.streamName(token))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		want.Name, want.Subjects = s.streamName(token), []string{subject}
		stream, err = s.createStream(ctx, want)
	}
	if err != nil {
		return nil, err
	}
	return s.upgrade(ctx, stream)
}

func (s *Store) createStream(ctx context.Context, want jetstream.StreamConfig) (jetstream.Stream, error) {
	want.Metadata = map[string]string{formatKey: strconv.Itoa(Format)}
	want.Replicas, want.Storage, want.MaxBytes = s.config.Replicas, jetstream.FileStorage, int64(s.config.StreamSize)
	// At a size limit, an append must fail and not push out older records.
	want.Discard = jetstream.DiscardNew
	stream, err := s.js.CreateStream(ctx, want)
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if !refused || refusal.ErrorCode != codeMaxBytesRequired {
		return stream, err
	}
	want.MaxBytes, err = s.defaultStreamBytes(ctx)
	if err != nil {
		return nil, err
	}
	return s.js.CreateStream(ctx, want)
}

func (s *Store) defaultStreamBytes(ctx context.Context) (int64, error) {
	account, err := s.js.AccountInfo(ctx)
	if err != nil {
		return 0, err
	}
	// Limits without a tier count every replica, and those of a tier count one.
	limits, copies := account.Limits, int64(s.config.Replicas)
	if tier, ok := account.Tiers[fmt.Sprint("R", s.config.Replicas)]; ok {
		limits, copies = tier.Limits, 1
	}
	bytes := int64(mostStreamBytes)
	for _, limit := range []int64{limits.MaxStore / copies / streamShare, limits.StoreMaxStreamBytes} {
		if limit > 0 {
			bytes = min(bytes, limit)
		}
	}
	return bytes, nil
}

// upgrade refuses a stream of a newer format. It marks an older one as this format
// before anything is written to it, so that an older Sluice refuses it from then on.
// It also applies an edited cluster.stream_size.
func (s *Store) upgrade(ctx context.Context, stream jetstream.Stream) (jetstream.Stream, error) {
	config, ours := stream.CachedInfo().Config, strconv.Itoa(Format)
	found := config.Metadata[formatKey]
	if n, err := strconv.Atoi(found); found != "" && (err != nil || n > Format) {
		return nil, fmt.Errorf("the stream %s has format %s, and this Sluice knows %d; run the newer Sluice that wrote it",
			config.Name, found, Format)
	}
	size := int64(s.config.StreamSize)
	// A limit below what the stream holds would make the server delete its oldest records.
	resize := size > 0 && size != config.MaxBytes && (config.MaxBytes > 0 && size > config.MaxBytes || stream.CachedInfo().State.Msgs == 0)
	if found == ours && !resize {
		return stream, nil
	}
	if resize {
		config.MaxBytes = size
	}
	config.Metadata = map[string]string{}
	maps.Copy(config.Metadata, stream.CachedInfo().Config.Metadata)
	config.Metadata[formatKey] = ours
	stream, err := s.js.UpdateStream(ctx, config)
	if err == nil && stream.CachedInfo().Config.Metadata[formatKey] == "" {
		err = fmt.Errorf("NATS %s keeps no metadata with a stream; upgrade every NATS server to 2.10 or newer",
			s.conn.ConnectedServerVersion())
	}
	return stream, err
}

func (s *Store) leaseBucket(ctx context.Context) (jetstream.KeyValue, error) {
	name := s.streamName("leases")
	bucket, err := s.js.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return s.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Replicas: s.config.Replicas, MaxBytes: leaseBytes})
	}
	return bucket, err
}

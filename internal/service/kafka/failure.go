package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/internal/message"
	"sluice/internal/phrase"
)

const checkSASL = "check sasl.mechanism, sasl.username and sasl.password, and whether the brokers want tls"

// explain sorts an error about topic, or about the cluster, and adds its remedy.
func (s *Service) explain(err error, topic string) error {
	if err == nil {
		return nil
	}
	f, remedy := &message.Failure{}, "check that the brokers are running, and brokers, tls and sasl"
	unreachable := phrase.Peer{Noun: "broker", Address: "brokers key", TLS: "tls"}.Unreachable(err)
	code, answered := errors.AsType[*kerr.Error](err)
	timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed)
	refusal := s.refusals.last.Load()
	switch {
	case answered:
		f.Severity, remedy = s.config.sortCode(code)
	case errors.Is(err, io.EOF) && s.config.SASL != nil:
		remedy = checkSASL
	case unreachable != "":
		cause, advice, _ := strings.Cut(unreachable, "; ")
		err, remedy = errors.New(cause), advice
	case timedOut && refusal != nil:
		err = refusal
		_, remedy = s.config.sortCode(refusal)
	case timedOut:
		err = errors.New("no acknowledgement in time")
		remedy = "check that the brokers are running and that their advertised addresses can be reached, or raise timeout"
	}
	where := strings.Join(s.config.Brokers, ",")
	if topic != "" {
		where += ", topic " + topic
	}
	f.Err = fmt.Errorf("kafka %s: %w; %s", where, err, remedy)
	return f
}

// sortCode gives the severity and the remedy of a broker's error code. Only a code
// about one record, or about a topic that one message chose, can make a dead letter.
func (c *Config) sortCode(code *kerr.Error) (message.Severity, string) {
	aboutTopic := message.IsOutage
	if c.fixedTopic == "" {
		aboutTopic = message.IsFault
	}
	switch code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return message.IsRejection, "raise max_batch and the topic's max.message.bytes, or send less"
	case kerr.InvalidRecord:
		return message.IsRejection, "change the record to suit the topic's settings; a compacted topic needs a key"
	case kerr.InvalidTimestamp:
		return message.IsRejection, "check this machine's clock, and the topic's message.timestamp settings"
	case kerr.CorruptMessage: // also an older broker's answer to a record with no key
		return message.IsFault, "a compacted topic needs a key; otherwise see the broker's log"
	case kerr.InvalidTopicException:
		return aboutTopic, "choose a topic that clients may write to"
	case kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed:
		return aboutTopic, "create the topic, and let this user write to it"
	case kerr.UnknownTopicID, kerr.InconsistentTopicID:
		return message.IsOutage, "the topic was deleted; Sluice goes on once it exists again"
	case kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend:
		return message.IsOutage, "start the brokers that hold the topic's replicas, or lower its min.insync.replicas"
	case kerr.InvalidReplicationFactor, kerr.InvalidPartitions:
		return message.IsOutage, "the cluster cannot create the topic with its defaults; create it yourself"
	case kerr.LeaderNotAvailable, kerr.NotLeaderForPartition, kerr.BrokerNotAvailable, kerr.ReplicaNotAvailable,
		kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.NetworkException, kerr.RequestTimedOut:
		return message.IsOutage, "check that the brokers which hold the topic are running"
	case kerr.KafkaStorageError, kerr.LogDirNotFound:
		return message.IsOutage, "check the broker's disks"
	case kerr.ListenerNotFound:
		return message.IsOutage, "give every broker the listener that brokers points to"
	case kerr.ClusterAuthorizationFailed:
		return message.IsOutage, "grant this user Write on the topic, and before Kafka 2.8 IdempotentWrite on the cluster"
	case kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState:
		return message.IsOutage, checkSASL
	case kerr.UnsupportedCompressionType:
		return message.IsOutage, "choose another compression"
	case kerr.UnsupportedForMessageFormat, kerr.UnsupportedVersion:
		return message.IsOutage, "use Kafka 0.11 or later with its message format, and try compression: none"
	case kerr.ThrottlingQuotaExceeded, kerr.PolicyViolation:
		return message.IsOutage, "check the cluster's quotas and policies, or set rate"
	}
	return message.IsOutage, "see the broker's log"
}

package kafka

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

// refuse answers every produce request with code, until the result is called. It calls retried from the second on.
func (c cluster) refuse(code int16, retried func()) (stop func()) {
	var stopped, asked atomic.Bool
	c.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if stopped.Load() {
			return nil, nil, false
		}
		c.KeepControl()
		if asked.Swap(true) {
			retried()
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			partition := kmsg.NewProduceResponseTopicPartition()
			partition.ErrorCode = code
			response.Topics = append(response.Topics, kmsg.ProduceResponseTopic{
				Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{partition},
			})
		}
		return response, nil, true
	})
	return func() { stopped.Store(true) }
}

func TestErrorCodesAreNamedAndPassOnceTheCauseHasGone(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup // they mostly wait, so they need not take turns as parallel tests do
	defer cases.Wait()
	for code, remedy := range map[*kerr.Error]string{
		kerr.NotEnoughReplicas:            "min.insync.replicas",
		kerr.NotEnoughReplicasAfterAppend: "min.insync.replicas",
		kerr.RequestTimedOut:              "are running",
		kerr.NotLeaderForPartition:        "are running",
		kerr.LeaderNotAvailable:           "are running",
		kerr.KafkaStorageError:            "disks",
		kerr.UnknownTopicID:               "deleted",
		kerr.InvalidTopicException:        "may write to",
		kerr.TopicAuthorizationFailed:     "let this user",
		kerr.ClusterAuthorizationFailed:   "IdempotentWrite",
		kerr.UnsupportedCompressionType:   "compression",
		kerr.ThrottlingQuotaExceeded:      "quotas",
		kerr.UnknownServerError:           "broker's log",
	} {
		cases.Go(func() {
			t.Run(code.Message, func(t *testing.T) {
				c := startCluster(t)
				s, calls := c.open(t, `topic: readings`, "1", "2")
				ctx, timeOut := context.WithTimeout(t.Context(), testbed.Patience)
				defer timeOut()
				stop := c.refuse(code.Code, timeOut)
				servicetest.Failed(t, s.Deliver(ctx, calls).Err, message.IsOutage, code.Message, remedy)
				stop()
				servicetest.Deliver(t, s, calls)
				c.expect(t, "1", "2")
			})
		})
	}
}

func TestOnlyCodesAboutARecordMakeDeadLetters(t *testing.T) {
	t.Parallel()
	c := servicetest.Configure[Config](t, "", `{brokers: "a:1", topic: a}`)
	var dead []string
	for code := int16(1); code < 200; code++ {
		err := kerr.TypedErrorForCode(code)
		if severity, _ := c.sortCode(err); severity != message.IsOutage {
			dead = append(dead, err.Message)
		}
	}
	if !slices.Equal(dead, []string{"CORRUPT_MESSAGE", "MESSAGE_TOO_LARGE", "RECORD_LIST_TOO_LARGE", "INVALID_TIMESTAMP", "INVALID_RECORD"}) {
		t.Error(dead)
	}
}

func TestTopicThatIsDeletedAndCreatedAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	s, calls := c.open(t, `topic: readings`, "1", "2")
	servicetest.Deliver(t, s, calls[:1])
	admin, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	for _, request := range []kmsg.Request{
		&kmsg.DeleteTopicsRequest{TopicNames: []string{"readings"}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("readings")}}},
		&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "readings", NumPartitions: 1, ReplicationFactor: 1}}},
	} {
		if _, err := admin.Request(t.Context(), request); err != nil {
			t.Fatalf("%T: %v", request, err)
		}
	}
	servicetest.Failed(t, servicetest.Try(t, s, calls[1:]).Err, message.IsOutage, "UNKNOWN_TOPIC_ID")
	servicetest.Deliver(t, s, calls[1:])
	c.expect(t, "2")
}

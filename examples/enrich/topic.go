package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func createTopic(ctx context.Context, brokers []string) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()

	const partitions, defaultReplicas = 3, -1
	settings := map[string]*string{"max.message.bytes": new(strconv.Itoa(maxRecordBytes))}
	if _, err := admin.CreateTopic(ctx, partitions, defaultReplicas, settings, *name+"-enriched"); !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	return nil
}

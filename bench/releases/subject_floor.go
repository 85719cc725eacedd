package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/bench/internal/meter"
)

// floor does jobs with only the writes that any Helm-compatible tool must make.
// It encodes them beforehand, reads nothing, and decodes no answer.
type floor struct {
	host    string
	clients []*http.Client
}

// write is a request that is ready to send.
type write struct {
	method, path, contentType string
	body                      []byte
}

func newFloor(p *plane) (*floor, error) {
	f := &floor{host: p.account.Host}
	for range connections {
		config := rest.CopyConfig(p.account)
		// client-go shares one connection among equal configs, unless they bring a dialer.
		config.Dial = (&net.Dialer{}).DialContext
		client, err := rest.HTTPClientFor(config)
		if err != nil {
			return nil, err
		}
		f.clients = append(f.clients, client)
	}
	return f, nil
}

func (f *floor) name() string { return floorName }

func (f *floor) prepare(j job) (task, error) {
	operations := make([][]write, len(j.releases))
	for i, r := range j.releases {
		var err error
		if operations[i], err = leastWrites(j, r); err != nil {
			return nil, err
		}
	}
	return timedEach(connections, operations, func(ctx context.Context, worker int, writes []write) error {
		for _, w := range writes {
			if err := f.send(ctx, f.clients[worker], w); err != nil {
				return err
			}
		}
		return nil
	}), nil
}

func (f *floor) send(ctx context.Context, client *http.Client, w write) error {
	request, err := http.NewRequestWithContext(ctx, w.method, f.host+w.path, bytes.NewReader(w.body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", w.contentType)
	request.Header.Set("Accept", runtime.ContentTypeProtobuf)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %q", w.method, w.path, response.Status, answer)
	}
	return err
}

func (f *floor) cpu() time.Duration { return meter.CPU(os.Getpid()) }

// pids has none, because this process's memory is mostly not the floor's.
func (f *floor) pids() []int { return nil }

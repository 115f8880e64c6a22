package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"time"

	"sluice/internal/api"
)

// withConsole is throughput, while what a trigger's page asks for is asked each
// second. No other page asks for more.
func withConsole(r *run) (sample, error) {
	c, err := r.consumer()
	if err != nil {
		return sample{}, err
	}
	dataDir := filepath.Join(r.dir, "sluice-data")
	address, err := api.ReadAddress(dataDir)
	if err != nil {
		return sample{}, err
	}
	token, err := api.ReadToken(dataDir)
	if err != nil {
		return sample{}, err
	}
	return r.timed(c.process, func(count func() (int, error)) (int, error) {
		flooded, ended := make(chan struct{}), make(chan error)
		go func() { ended <- r.watch(address.URL, token, flooded) }()
		total, err := r.flood(count)
		close(flooded)
		return total, errors.Join(err, <-ended)
	}, c.output)
}

func (r *run) watch(url, token string, until <-chan struct{}) error {
	for {
		for _, path := range []string{"/status", "/triggers/t0/recent", "/triggers/t0/buffers"} {
			if err := r.ask(url+api.Prefix+path, token); err != nil {
				return err
			}
		}
		select {
		case <-time.After(time.Second):
		case <-until:
			return nil
		}
	}
}

func (r *run) ask(url, token string) error {
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s gives %s", url, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

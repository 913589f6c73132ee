package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/cuda"
	"github.com/troupe/troupe/driver/isolate"
	"github.com/troupe/troupe/driver/opencl"
	"github.com/troupe/troupe/driver/vulkan"
)

func backEnds() []driver.Driver {
	return []driver.Driver{cuda.Driver(), opencl.Driver(), vulkan.Driver(), cpu.Driver()}
}

// device is opened by its first case.
type device struct {
	id string
	// worker is nil without -isolate.
	own, worker *troupe.Runtime
	// loaded is the network that cases are using, which keeps its models until another is wanted.
	loaded *network
}

func (d *device) is(backEnd string) bool { return strings.HasPrefix(d.id, backEnd+":") }

func (d *device) open(ctx context.Context) (err error) {
	if d.own == nil {
		if d.own, err = troupe.Open(ctx, troupe.WithDrivers(backEnds()...), troupe.WithDevices(d.id)); err != nil {
			return err
		}
		fmt.Printf("%-7s %s\n", d.id, d.own.Devices()[0].Info().Name)
	}
	if d.worker == nil && *isolated {
		drivers := backEnds()
		for i := range drivers {
			drivers[i] = isolate.Driver(drivers[i])
		}
		d.worker, err = troupe.Open(ctx, troupe.WithDrivers(drivers...), troupe.WithDevices(d.id))
	}
	return err
}

func (d *device) close() {
	ctx, cancel := context.WithTimeout(context.Background(), *limit)
	defer cancel()
	for _, rt := range []*troupe.Runtime{d.own, d.worker} {
		if rt != nil {
			_ = rt.Close(ctx) // every case has had its say
		}
	}
	*d = device{id: d.id}
}

// model is a graph with a session of its own.
type model struct {
	*troupe.Model
	session *troupe.Session
}

func build(ctx context.Context, rt *troupe.Runtime, g *troupe.Graph, profile bool) (m model, err error) {
	if m.session, err = rt.NewSession(ctx, troupe.SessionOptions{Attempts: 1, Profile: profile}); err != nil {
		return m, err
	}
	if m.Model, err = m.session.Build(ctx, g); err != nil {
		m.close(ctx)
	}
	return m, err
}

func (m model) close(ctx context.Context) {
	_ = m.session.Close(ctx) // a device that is broken fails the next case
}

//go:build linux

package isolate

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/isolate/internal/wire"
	"github.com/troupe/troupe/driver/isolate/internal/worker"
	"github.com/troupe/troupe/internal/backend/buildmode"
	"github.com/troupe/troupe/internal/base/progress"
)

func serve(drivers []driver.Driver) { worker.Main(drivers) }

func (b *backend) Open(cfg driver.Config) (driver.Platform, error) {
	if err := b.check(); err != nil {
		return nil, err
	}
	p := &platform{
		backend: b, cfg: wire.Config{CacheDir: cfg.CacheDir}, log: limitRate(cfg.Log).With(zap.String("driver", b.Name())),
		clients: map[*client]struct{}{}, standbys: map[int]*standby{},
	}
	p.life, p.end = context.WithCancel(context.Background())
	var err error
	if p.lister, p.devices, err = p.load(); err != nil {
		_ = p.Close() // never fails
		return nil, err
	}
	p.recipes = make([]recipe, len(p.devices))
	return p, nil
}

// check refuses to start a process that would not become a worker.
func (b *backend) check() error {
	names := offered.Load()
	switch {
	case b.deadline < 0:
		return driver.Errorf(driver.ErrInvalid, "the deadline %v is negative", b.deadline)
	case os.Getenv(wire.Env) != "":
		return driver.Errorf(driver.ErrInvalid, "this process was started as a worker (%s is set), but has not called isolate.Main first", wire.Env)
	case b.command != nil:
		return nil
	case buildmode.Library():
		return driver.Errorf(driver.ErrInvalid, "a library cannot be its own worker: name one with isolate.Executable")
	case names == nil:
		return driver.Errorf(driver.ErrInvalid,
			"isolation needs isolate.Main(%s.Driver()) as the first line of main or TestMain, or a worker named with isolate.Executable", b.Name())
	case !slices.Contains(*names, b.Name()):
		return driver.Errorf(driver.ErrInvalid, "isolate.Main was not given the driver %s, only %q", b.Name(), *names)
	}
	return nil
}

// platform owns the workers of one back end, until each is reaped.
type platform struct {
	*backend
	cfg     wire.Config
	log     *zap.Logger
	devices []driver.Info
	recipes []recipe // by device

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	// releasing and released count the releases of memory that have begun and ended.
	releasing atomic.Uint64
	released  progress.Counter

	mu sync.Mutex
	// lister has listed the devices, and will hold the first to be opened.
	lister   *client
	clients  map[*client]struct{}
	standbys map[int]*standby
}

func (p *platform) Devices() []driver.Info { return slices.Clone(p.devices) }

func (p *platform) Open(index int) (driver.Context, error) {
	if index < 0 || index >= len(p.devices) {
		return nil, driver.Errorf(driver.ErrInvalid, "no device %s:%d: there are %d", p.Name(), index, len(p.devices))
	}
	d := p.takeStandby(index)
	if d == nil {
		// A device that admits one process at a time is free once the last has gone.
		err := p.retrying(driver.ErrUnavailable, func() (err error) {
			d, err = p.open(index)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if d.damages = p.countDamages(d); p.standby {
		d.recipe = &p.recipes[index]
		p.keepStandby(index)
	}
	return d, nil
}

// open gives a device to a worker that has none.
func (p *platform) open(index int) (*device, error) {
	p.mu.Lock()
	c := p.lister
	p.lister = nil
	p.mu.Unlock()
	if c == nil || !c.responds() {
		var devices []driver.Info
		var err error
		if c, devices, err = p.load(); err != nil {
			return nil, err
		}
		if want := p.devices[index]; index >= len(devices) || devices[index].UUID != want.UUID || devices[index].Name != want.Name {
			c.stop()
			return nil, driver.Errorf(driver.ErrUnavailable, "a new worker does not find %s (%s)", want.ID, want.Name)
		}
	}
	reply, err := c.call(&wire.Request{Verb: wire.Open, Index: index})
	if err != nil {
		c.stop()
		return nil, err
	}
	return &device{client: c, index: index, info: p.devices[index], exportUnit: int(reply.ExportUnit)}, nil
}

// load starts a worker and has it load the back end.
func (p *platform) load() (*client, []driver.Info, error) {
	c, err := p.startClient()
	if err != nil {
		return nil, nil, err
	}
	reply, err := c.call(&wire.Request{Verb: wire.Load, Name: p.Name(), Config: p.cfg})
	if err == nil && slices.ContainsFunc(reply.Devices, impossibleDevice) {
		err = c.distrust(errors.New("a device has impossible limits"))
	}
	if err != nil {
		c.stop()
		return nil, nil, err
	}
	for i := range reply.Devices {
		reply.Devices[i].Isolated = true
	}
	return c, reply.Devices, nil
}

// impossibleDevice picks out the limits that the runtime could not compute with.
func impossibleDevice(info driver.Info) bool {
	l := info.Limits
	return l.LocalMemory < 0 || min(l.Memory, l.MaxAlloc, l.ArgAlign, l.GroupThreads, slices.Min(l.Group[:]), slices.Min(l.Groups[:])) <= 0
}

// retrying calls try, and once more if it fails with an error of the class while
// workers or memory that were on their way out may have held what it needed.
func (p *platform) retrying(class error, try func() error) error {
	var leaving []*client
	p.mu.Lock()
	for c := range p.clients {
		if c.life.Err() != nil || c.dismissed.Load() {
			leaving = append(leaving, c)
		}
	}
	p.mu.Unlock()
	released := p.released.Load()
	err := try()
	releasing := p.releasing.Load()
	if len(leaving) == 0 && released == releasing || !errors.Is(err, class) {
		return err
	}
	ctx, cancel := context.WithTimeout(p.life, exitWait)
	defer cancel()
	_ = p.released.Wait(ctx, releasing) // the second try tells
	for _, c := range leaving {
		c.awaitExit()
	}
	return try()
}

// start runs fn on a goroutine that Close waits for, unless Close has begun.
func (p *platform) start(fn func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return false
	}
	p.background.Go(fn)
	return true
}

// Kill also keeps new workers from starting.
func (p *platform) Kill(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.clients {
		c.kill(cause)
	}
	p.end()
}

// Close kills the workers that are left, whatever they are doing, and waits until
// all are reaped.
func (p *platform) Close() error {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.background.Wait()
	return nil
}

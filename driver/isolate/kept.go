//go:build linux

package isolate

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/isolate/internal/wire"
	"github.com/troupe/troupe/internal/backend/keep"
)

var _ keep.Keeper = (*device)(nil)

// kept is memory that a worker has exported.
type kept struct {
	platform *platform
	recipe   *recipe
	item     item
	// damages is the recipe's count when the memory was written.
	damages uint64

	// mu is held to read while a worker is mapping the memory.
	mu   sync.RWMutex
	file *os.File // nil once closed
	// stocks may have a mapping that nobody has asked for.
	stocks []*stock
}

type exportable struct {
	memory
	size int
}

func (d *device) ExportUnit() int { return d.exportUnit }

func (d *device) AllocExportable(size int) (driver.Memory, error) {
	m := &exportable{memory{newID(), d}, size}
	return orNil[driver.Memory](m, d.platform.retrying(driver.ErrOutOfMemory, func() error {
		_, err := d.call(&wire.Request{Verb: wire.AllocExportable, ID: m.ID, Size: size})
		return err
	}))
}

func (d *device) Keep(written driver.Memory) (keep.Kept, error) {
	m, _ := written.(*exportable)
	file, err := d.export(m.ID)
	if err != nil {
		return nil, err
	}
	r := &d.platform.recipes[d.index]
	k := &kept{platform: d.platform, recipe: r, item: item{kind: keptItem, size: m.size, name: fmt.Sprint(m.ID)}, damages: d.damages, file: file}
	r.wantKept(k)
	return k, nil
}

// export gets the descriptor over a socket of its own, since replies carry none.
func (d *device) export(id wire.ID) (*os.File, error) {
	socket, peer, err := wire.Pair()
	if err != nil {
		return nil, &driver.Error{Class: driver.ErrOutOfMemory, Err: err}
	}
	defer socket.Close()
	_, err = d.call(&wire.Request{Verb: wire.Export, ID: id, Files: []int{peer}})
	if _ = unix.Close(peer); err != nil {
		return nil, err
	}
	file, err := socket.TakeFile()
	if err != nil {
		return nil, &driver.Error{Class: driver.ErrOutOfMemory, Text: "keeping constants", Err: err}
	}
	return file, nil
}

func (k *kept) Map(context driver.Context) (driver.Memory, error) {
	d, _ := context.(*device)
	if d.damages != k.damages {
		return nil, driver.Errorf(driver.ErrStale, "the hardware has failed since the constants were written")
	}
	if m, ok := d.stock.take(k.item).(*memory); ok {
		return m, nil
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	return orNil[driver.Memory](k.mapInto(d))
}

func (k *kept) mapInto(d *device) (*memory, error) {
	if k.file == nil {
		return nil, driver.Errorf(driver.ErrStale, "the constants have been released")
	}
	m := &memory{newID(), d}
	_, err := d.call(&wire.Request{Verb: wire.Import, ID: m.ID, Size: k.item.size, Files: []int{int(k.file.Fd())}})
	return m, err
}

// stockIn has a standby map the memory.
func (k *kept) stockIn(d *device) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if m, err := k.mapInto(d); err == nil {
		d.stock.put(k.item, m)
		k.recipe.mu.Lock()
		defer k.recipe.mu.Unlock()
		k.stocks = append(slices.DeleteFunc(k.stocks, (*stock).isClosed), &d.stock)
	}
}

// Close takes the memory from standbys too, since any process that maps it keeps it alive.
func (k *kept) Close() {
	k.recipe.dropKept(k)
	k.platform.releasing.Add(1)
	release := func() {
		defer k.platform.released.Tick()
		k.mu.Lock()
		_, k.file = k.file.Close(), nil
		k.mu.Unlock()
		for _, s := range k.stocks {
			if m, ok := s.take(k.item).(*memory); ok {
				_ = m.Free() // a worker that cannot is on its way out
			}
		}
	}
	if !k.platform.start(release) {
		release()
	}
}

// countDamages returns how often the workers of a device have been lost to its hardware. d is about to take over.
func (p *platform) countDamages(d *device) uint64 {
	r := &p.recipes[d.index]
	r.mu.Lock()
	defer r.mu.Unlock()
	if judge, ok := p.inner.(keep.Judge); ok && r.last != nil {
		if loss, lost := errors.AsType[*driver.Error](r.last.err()); lost && judge.Damages(loss) {
			r.damages++
		}
	}
	r.last = d.client
	return r.damages
}

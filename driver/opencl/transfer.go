package opencl

import "github.com/troupe/troupe/driver"

func (q *queue) copy(dst, src driver.Span, tail syncArgs) error {
	if host, ok := src.Memory.(*hostMemory); ok {
		return q.upload(dst, host, src.Offset, tail)
	}
	if host, ok := dst.Memory.(*hostMemory); ok {
		return q.download(host, dst.Offset, src, tail)
	}
	return q.frame.call(&q.ctx.cl.enqueueCopyBuffer, q.handle, src.Memory.(*memory).handle, dst.Memory.(*memory).handle,
		uintptr(src.Offset), uintptr(dst.Offset), uintptr(dst.Size), tail.count, tail.waits, tail.event)
}

func (q *queue) upload(dst driver.Span, host *hostMemory, offset int, tail syncArgs) error {
	if host.downloads != nil {
		if err := host.downloads.await(q, region{offset, dst.Size}); err != nil {
			return err
		}
	}
	return q.frame.call(&q.ctx.cl.enqueueWriteBuffer, q.handle, dst.Memory.(*memory).handle, clFalse,
		uintptr(dst.Offset), uintptr(dst.Size), address(&host.bytes[offset]), tail.count, tail.waits, tail.event)
}

func (q *queue) download(host *hostMemory, offset int, src driver.Span, tail syncArgs) error {
	cl, written := q.ctx.cl, region{offset, src.Size}
	read := func(event uintptr) error {
		return q.frame.call(&cl.enqueueReadBuffer, q.handle, src.Memory.(*memory).handle, clFalse,
			uintptr(src.Offset), uintptr(src.Size), address(&host.bytes[offset]), tail.count, tail.waits, event)
	}
	if host.downloads == nil {
		return read(tail.event)
	}
	if err := host.downloads.await(q, written); err != nil {
		return err
	}
	if err := read(address(&q.event)); err != nil {
		return err
	}
	if tail.event != 0 { // The signal needs a reference too.
		if err := q.frame.call(&cl.retainEvent, q.event); err != nil {
			return q.ctx.lose(err) // The copy will run, so it cannot be refused.
		}
	}
	host.downloads.add(written, q.event)
	return nil
}

func (q *queue) fill(dst driver.Span, pattern []byte, tail syncArgs) error {
	if dst.Offset+dst.Size > q.ctx.fillReach {
		return q.fillByCopying(dst, pattern, tail)
	}
	return q.frame.call(&q.ctx.cl.enqueueFillBuffer, q.handle, dst.Memory.(*memory).handle,
		address(&pattern[0]), uintptr(len(pattern)), uintptr(dst.Offset), uintptr(dst.Size),
		tail.count, tail.waits, tail.event)
}

// fillByCopying writes the pattern once, then doubles what is there.
func (q *queue) fillByCopying(dst driver.Span, pattern []byte, tail syncArgs) error {
	cl, fr, buffer := q.ctx.cl, &q.frame, dst.Memory.(*memory).handle
	err := fr.call(&cl.enqueueWriteBuffer, q.handle, buffer, clFalse,
		uintptr(dst.Offset), uintptr(len(pattern)), address(&pattern[0]), tail.count, tail.waits, 0)
	if err != nil {
		return err
	}
	for done := len(pattern); err == nil && done < dst.Size; done *= 2 {
		if q.outOfOrder {
			err = fr.call(&cl.enqueueBarrier, q.handle, 0, 0, 0)
		}
		if err == nil {
			err = fr.call(&cl.enqueueCopyBuffer, q.handle, buffer, buffer,
				uintptr(dst.Offset), uintptr(dst.Offset+done), uintptr(min(done, dst.Size-done)), 0, 0, 0)
		}
	}
	if err == nil && tail.event != 0 {
		err = fr.call(&cl.enqueueMarker, q.handle, 0, 0, tail.event)
	}
	if err != nil {
		return q.ctx.lose(err) // Half a command can be neither refused nor taken.
	}
	return nil
}

//go:build linux

package worker

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/isolate/internal/wire"
	"github.com/troupe/troupe/internal/backend/keep"
)

// handleExport is reached only after the reply to Open has given an ExportUnit.
func (s *server) handleExport(req *wire.Request) (err error) {
	exporter, _ := s.context.(keep.Exporter)
	var m driver.Memory
	switch req.Verb {
	case wire.AllocExportable:
		m, err = exporter.AllocExportable(req.Size)
	case wire.Import:
		file := os.NewFile(uintptr(req.Files[0]), "constants")
		defer file.Close()
		req.Files = nil
		m, err = exporter.Import(file, req.Size)
	default:
		return s.export(exporter, req)
	}
	if err == nil {
		s.memory.put(req.ID, m, m.Free)
	}
	return err
}

func (s *server) export(exporter keep.Exporter, req *wire.Request) error {
	file, err := exporter.Export(s.memory.get(req.ID))
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("sendmsg", unix.Sendmsg(req.Files[0], []byte{0}, unix.UnixRights(int(file.Fd())), nil, unix.MSG_NOSIGNAL))
}

//go:build linux

package wire

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxFiles is the most descriptors that a request carries.
const maxFiles = 2

// Socket is one end of a connected pair. It waits in Go's poller, so a sleeping
// reader holds no thread. Read drops any descriptors that come with the bytes.
type Socket struct {
	*os.File
	fd int
}

// Pair returns a socket, and its peer's descriptor, which the caller closes.
func Pair() (*Socket, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, -1, os.NewSyscallError("socketpair", err)
	}
	return &Socket{os.NewFile(uintptr(fds[0]), "socket"), fds[0]}, fds[1], nil
}

// Adopt takes over the descriptor that [Pair] returned in another process.
func Adopt(fd int) (*Socket, error) {
	if domain, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || domain != unix.AF_UNIX {
		return nil, errors.New("the descriptor is not a local socket")
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	unix.CloseOnExec(fd)
	return &Socket{os.NewFile(uintptr(fd), "socket"), fd}, nil
}

var bell = []byte{0}

// Ring sends a byte without blocking. It must not race with Close. If it fails, the
// peer is gone or has bytes enough to wake it.
func (s *Socket) Ring() {
	for errors.Is(unix.Sendto(s.fd, bell, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil), unix.EINTR) {
		continue
	}
}

// send writes all of p, and files with its first byte.
func (s *Socket) send(p []byte, files []int) error {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	var failed error
	err = raw.Write(func(fd uintptr) bool {
		for len(p) > 0 && failed == nil {
			switch n, err := unix.SendmsgN(int(fd), p, rights, nil, unix.MSG_NOSIGNAL); {
			case err == nil:
				p, rights = p[n:], nil
			case errors.Is(err, unix.EAGAIN):
				return false
			case !errors.Is(err, unix.EINTR):
				failed = os.NewSyscallError("sendmsg", err)
			}
		}
		return true
	})
	return cmp.Or(err, failed)
}

// TakeFile returns the one descriptor that the peer has sent. It does not wait.
func (s *Socket) TakeFile() (*os.File, error) {
	rights := make([]byte, unix.CmsgLen(4))
	_, size, _, _, err := unix.Recvmsg(s.fd, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return nil, os.NewSyscallError("recvmsg", err)
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:size]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "constants"), nil
		}
	}
	return nil, errors.New("no descriptor came: too many open files")
}

// Sender sends requests, from any number of goroutines.
type Sender struct {
	socket *Socket

	mu      sync.Mutex
	buf     bytes.Buffer
	encoder *gob.Encoder
}

// NewSender returns the only writer of socket.
func NewSender(socket *Socket) *Sender {
	s := &Sender{socket: socket}
	s.encoder = gob.NewEncoder(&s.buf)
	return s
}

// Send blocks while the socket is full. After an error the stream is broken.
func (s *Sender) Send(req *Request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buf = bytes.Buffer{}
	if err := s.encoder.Encode(req); err != nil {
		return err
	}
	return s.socket.send(s.buf.Bytes(), req.Files)
}

// Receiver receives requests, on one goroutine.
type Receiver struct {
	in      fileReader
	decoder *gob.Decoder
}

// NewReceiver returns the only reader of socket.
func NewReceiver(socket *Socket) *Receiver {
	r := &Receiver{in: fileReader{socket: socket, rights: make([]byte, unix.CmsgSpace(4*maxFiles))}}
	r.decoder = gob.NewDecoder(&r.in)
	return r
}

// Receive returns the next request, whose Files are open in this process.
func (r *Receiver) Receive() (*Request, error) {
	req := new(Request)
	if err := r.decoder.Decode(req); err != nil {
		return nil, err
	}
	if len(req.Files) > len(r.in.files) {
		return nil, errors.New("a request came without its descriptors: too many open files")
	}
	r.in.files = r.in.files[copy(req.Files, r.in.files):]
	return req, nil
}

// fileReader keeps the descriptors that come with the bytes.
type fileReader struct {
	socket *Socket
	rights []byte
	files  []int
}

func (r *fileReader) Read(p []byte) (int, error) {
	raw, err := r.socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var n, size int
	var failed error
	err = raw.Read(func(fd uintptr) bool {
		for failed = unix.EINTR; errors.Is(failed, unix.EINTR); {
			n, size, _, _, failed = unix.Recvmsg(int(fd), p, r.rights, unix.MSG_CMSG_CLOEXEC)
		}
		return !errors.Is(failed, unix.EAGAIN)
	})
	if err = cmp.Or(err, failed); err != nil || n == 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	messages, err := unix.ParseSocketControlMessage(r.rights[:size])
	for i := 0; i < len(messages) && err == nil; i++ {
		var files []int
		files, err = unix.ParseUnixRights(&messages[i])
		r.files = append(r.files, files...)
	}
	return n, err
}

package modelfile

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
)

// maxRereads bounds how many times over tensors that overlap may read one file.
const maxRereads = 4

// external reads a tensor's size bytes from the file that entries describe.
func (r *Reader) external(entries []*onnxpb.Entry, size int64) ([]byte, error) {
	var name string
	var offset int64
	for _, e := range entries {
		number, err := strconv.ParseInt(e.GetValue(), 10, 64)
		switch key := e.GetKey(); {
		case key == "location":
			name = path.Clean(strings.ReplaceAll(e.GetValue(), `\`, "/"))
		case key != "offset" && key != "length":
		case err != nil || number < 0:
			return nil, invalid("its external %s is %.40q", key, e.GetValue())
		case key == "offset":
			offset = number
		case number != size:
			return nil, invalid("its shape needs %d bytes, and its external length is %d", size, number)
		}
	}
	if !fs.ValidPath(name) {
		return nil, invalid("its external file %.200q is not inside the model's folder", name)
	}
	if r.Folder == nil {
		return nil, invalid("its data is in %.200q, and no folder was given", name)
	}
	data, err := r.readRange(name, offset, size)
	if err != nil {
		return nil, &driver.Error{Class: driver.ErrInvalid, Text: "its external data cannot be read", Err: err}
	}
	return data, nil
}

func (r *Reader) readRange(name string, offset, size int64) ([]byte, error) {
	info, err := fs.Stat(r.Folder, name) // before Open, which would wait on a pipe
	if err != nil {
		return nil, err
	}
	if r.taken == nil {
		r.taken = map[string]int64{}
	}
	switch r.taken[name] += size; {
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%q is not a plain file", name)
	case offset > info.Size()-size:
		return nil, fmt.Errorf("%q has %d bytes, too few for %d at offset %d", name, info.Size(), size, offset)
	case r.taken[name]/maxRereads > info.Size():
		return nil, fmt.Errorf("tensors overlap so much that they hold %q more than %d times", name, maxRereads)
	}
	f, err := r.Folder.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if seeker, ok := f.(io.Seeker); ok {
		_, err = seeker.Seek(offset, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, f, offset)
	}
	if err != nil {
		return nil, err
	}
	data := ir.NewData(int(size))
	_, err = io.ReadFull(f, data)
	return data, err
}

package modelfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/onnx/internal/onnxpb"
)

// Load parses the model in a file or a pipe. A pipe is first read whole, since only its
// end shows whether the sizes that it declares are true.
func Load(path string) (*onnxpb.Model, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	var model *onnxpb.Model
	switch {
	case info.Size() > MaxBytes || info.Mode()&fs.ModeDevice != 0:
		err = invalid("an ONNX model is a file of less than 2 GiB")
	case info.Mode().IsRegular() && info.Size() > 0: // some file systems give no size
		model, err = decode(f, int(info.Size()), windowBytes)
	default:
		var data []byte
		if data, err = io.ReadAll(io.LimitReader(f, MaxBytes+1)); err != nil {
			return nil, err
		}
		model, err = Decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}

// FolderOf is the folder of the model's file at this path. No name or symbolic link can lead
// out of it, but for a link to a file beside the one that the model itself is a link to: that
// is how Hugging Face's cache keeps both. Unlike an [os.Root] it is opened only if it is used,
// and needs no closing.
type FolderOf string

// locate returns the directory that name may not leave, and its name in there.
func (model FolderOf) locate(name string) (dir, inside string) {
	dir = filepath.Dir(string(model))
	if target := resolve(filepath.Join(dir, name)); target != "" && filepath.Dir(target) == filepath.Dir(resolve(string(model))) {
		return filepath.Split(target)
	}
	return dir, name
}

// resolve returns the absolute path of the file that path leads to, or "".
func resolve(path string) string {
	path, _ = filepath.Abs(path)
	path, _ = filepath.EvalSymlinks(path)
	return path
}

// Open opens a file in the folder.
func (model FolderOf) Open(name string) (fs.File, error) { return os.OpenInRoot(model.locate(name)) }

// Stat describes a file in the folder without opening it.
func (model FolderOf) Stat(name string) (fs.FileInfo, error) {
	dir, name := model.locate(name)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(name)
	if err != nil {
		if target, notLink := root.Readlink(name); notLink == nil {
			err = fmt.Errorf("%q is a symbolic link to %.200q, which is no file in the model's folder (cp -L makes it one): %w", name, target, err)
		} else {
			err = fmt.Errorf("in the folder %q: %w", dir, err)
		}
	}
	return info, err
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/cmd/demo/internal/outfile"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/compile/lower"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/npy"
	"github.com/troupe/troupe/onnx"
)

const maxRepeat = 10_000_000

type inferFlags struct {
	on          target
	pictures    pictureFlags
	out         string
	top, repeat int
	passes      bool
	precision   troupe.Precision
}

func inferCommand() *cobra.Command {
	var f inferFlags
	cmd := &cobra.Command{
		Use:   "infer MODEL.onnx [INPUT]...",
		Short: "Run an ONNX model on arrays or a picture",
		Long: `Run an ONNX model on arrays or a picture.

Each INPUT is a .npy file of the input's type and shape, or a PNG, JPEG or WebP.
They are taken in the order of the model's inputs, or named as NAME=FILE. With
--out, the outputs are written to DIR/output_0.npy, DIR/output_1.npy and so on.
NumPy has no bfloat16, so that is read and written as float32.

A picture suits an input of 1 or 3 channels, which come first or last, or a grey
batch such as [n,28,28]. It is turned upright and stretched to the input's size;
if only one side is fixed, it keeps its proportions. What is transparent counts
as mid-grey. Each pixel, from 0 to 255, becomes (pixel - mean) × scale. A 16-bit
PNG has that range too, with fractions: --scale 257 gives its own numbers.

A run that is lost with its device is an error here, where serve would try it again.`,
		Example: `  demo infer model.onnx x.npy --device cuda:0 --out results
  demo infer model.onnx mask=m.npy image=x.npy --out results --isolate
  demo infer faces.onnx photo.jpg --mean 127 --scale 1/128 --out results
  demo infer resnet18.onnx cat.jpg --mean 123.7,116.3,103.5 --scale 1/58.4,1/57.1,1/57.4 --top 5
  demo infer resnet18.onnx x.npy --device cuda:0 --precision f16 --repeat 1000`,
		Args: cobra.MatchAll(wantArgs(cobra.MinimumNArgs(1), "a model's file and then its inputs"), f.on.single),
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.top < 0 || f.repeat < 0 || f.repeat > maxRepeat {
				return usageError(cmd, fmt.Errorf("--top and --repeat take a count, and --repeat at most %d", maxRepeat))
			}
			return f.infer(cmd, args[0], args[1:])
		},
	}
	f.on.addFlags(cmd, "`ID` of the device", cpuID)
	f.on.addTimeoutFlag(cmd)
	f.pictures.addFlags(cmd)
	addPrecisionFlag(cmd, &f.precision)
	cmd.Flags().StringVar(&f.out, "out", "", "write the outputs to `DIR`, which is made if need be")
	cmd.Flags().IntVar(&f.top, "top", 0, "print the `K` highest classes of the first output")
	cmd.Flags().IntVar(&f.repeat, "repeat", 0, "time `N` more runs, from host arrays to host arrays")
	cmd.Flags().BoolVar(&f.passes, "passes", false, "print the model's operations after each of the compiler's passes, and run nothing")
	return cmd
}

func addPrecisionFlag(cmd *cobra.Command, p *troupe.Precision) {
	cmd.Flags().TextVar(p, "precision", troupe.PrecisionF32, "let CUDA's tensor cores compute the model in `f32|tf32|f16|bf16`")
}

func (f *inferFlags) infer(cmd *cobra.Command, path string, args []string) error {
	net, err := onnx.Load(path)
	if err != nil {
		return err
	}
	net.Graph.SetPrecision(f.precision)
	if f.passes {
		return printPasses(cmd.OutOrStdout(), net.Graph)
	}
	if first := net.Outputs[0]; f.top > 0 && !isFloat(first.Type) {
		return fmt.Errorf("--top needs scores, and the first output is %s", describePort(first))
	}
	in, err := f.pictures.readInputs(net.Inputs, args)
	if err != nil {
		return err
	}
	paths, err := f.outputPaths(len(net.Outputs))
	if err != nil {
		return err
	}
	var (
		out   troupe.Tensors
		times []time.Duration
	)
	err = f.on.use(cmd.Context(), func(ctx context.Context, rt *troupe.Runtime) error {
		out, times, err = runModel(ctx, rt, net.Graph, in, f.repeat)
		return err
	})
	if err != nil {
		return err
	}
	if err := f.save(cmd.Context(), paths, net.Outputs, out); err != nil {
		return err
	}
	w := summary(cmd, paths...)
	for i, port := range net.Outputs {
		if paths != nil {
			fmt.Fprintf(w, "wrote %s: ", paths[i])
		}
		fmt.Fprintf(w, "%q %s%v\n", port.Name, port.Type, out[port.Name].Shape())
	}
	if f.top > 0 {
		printTop(w, out[net.Outputs[0].Name], f.top)
	}
	if slices.Sort(times); len(times) > 0 {
		fmt.Fprintf(w, "%d runs: median %v, fastest %v, slowest %v\n", len(times), times[len(times)/2], times[0], times[len(times)-1])
	}
	return nil
}

// printPasses shows them as they run for a recent NVIDIA card, which has them all.
func printPasses(w io.Writer, g *troupe.Graph) error {
	sealed, err := opaque.Inside(g).Sealed()
	if err != nil {
		return err
	}
	p := ops.From(sealed)
	p.Target = lower.Target(&driver.Info{Language: driver.CUDA, Limits: driver.Limits{CUDAArch: 90}}, sealed.Precision)
	_, err = fmt.Fprintf(w, "== as translated\n%s", p)
	for i := 0; i < len(ops.Passes) && err == nil; i++ {
		ops.Passes[i].Run(p)
		_, err = fmt.Fprintf(w, "== after %s\n%s", ops.Passes[i].Name, p)
	}
	return err
}

func runModel(ctx context.Context, rt *troupe.Runtime, g *troupe.Graph, in troupe.Tensors, repeat int) (out troupe.Tensors, times []time.Duration, err error) {
	session, err := rt.NewSession(ctx, troupe.SessionOptions{Name: "infer", Slots: 1, Attempts: 1})
	if err != nil {
		return nil, nil, err
	}
	model, err := session.Build(ctx, g)
	if err != nil {
		return nil, nil, err
	}
	// The first run plans and the second records, so neither is timed.
	for untimed := min(repeat+1, 2); err == nil && untimed > 0; untimed-- {
		out, err = model.Run(ctx, in)
	}
	for err == nil && len(times) < repeat {
		start := time.Now()
		out, err = model.Run(ctx, in)
		times = append(times, time.Since(start))
	}
	return out, times, err
}

// outputPaths checks what it can without making the folder.
func (f *inferFlags) outputPaths(n int) (paths []string, err error) {
	if f.out == "" {
		return nil, nil
	}
	for i := range n {
		paths = append(paths, filepath.Join(f.out, fmt.Sprintf("output_%d.npy", i)))
	}
	if _, err := os.Stat(f.out); errors.Is(err, fs.ErrNotExist) {
		return paths, nil
	}
	return paths, outfile.Check(paths...)
}

func (f *inferFlags) save(ctx context.Context, paths []string, ports []onnx.Port, out troupe.Tensors) error {
	if paths == nil {
		return nil
	}
	if err := os.MkdirAll(f.out, 0o777); err != nil {
		return err
	}
	var files []outfile.File
	for i, path := range paths {
		a := toArray(out[ports[i].Name])
		files = append(files, outfile.File{Path: path, Write: func(w io.Writer) error { return npy.Write(w, a) }})
	}
	return outfile.Write(ctx, files...)
}

// printTop prints the k highest scores of each item of a batch, which is the first of several dimensions.
func printTop(w io.Writer, t troupe.Tensor, k int) {
	all, items := troupe.Data[float32](convert(t, troupe.Float32)), 1
	if len(all) == 0 {
		return
	}
	if len(t.Shape()) > 1 {
		items = t.Shape()[0]
	}
	for item := range items {
		scores := all[item*len(all)/items:][:len(all)/items]
		classes := make([]int, len(scores))
		for i := range classes {
			classes[i] = i
		}
		slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		if items > 1 {
			fmt.Fprintf(w, "item %d:\n", item)
		}
		for _, class := range classes[:min(k, len(classes))] {
			fmt.Fprintf(w, "class %d: %g\n", class, scores[class])
		}
	}
}

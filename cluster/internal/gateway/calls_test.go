package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/cluster/internal/convert"
	"github.com/troupe/troupe/cluster/internal/link"
	"github.com/troupe/troupe/cluster/internal/pb"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/testing/fuzz"
	"github.com/troupe/troupe/internal/tree/supervised"
	"github.com/troupe/troupe/tensor"
)

// shyClient leaves as soon as the node asks it to send or take chunks.
type shyClient struct{ link *link.Link }

func (c *shyClient) SendMsg(any) error {
	c.link.Fail(io.EOF)
	return io.EOF
}

func (*shyClient) RecvMsg(any) error { return io.EOF }

// bench is a node without its network. It holds the blobs of the graph y = x + the sums of v's columns.
type bench struct {
	server *Server
	device *supervised.Device
	blobs  []*pb.Blob
}

func newBench(t testing.TB) *bench {
	const room = 1 << 20
	rt, err := troupe.Open(t.Context(), troupe.WithDrivers(cpu.Driver()), troupe.WithCacheDir(""), troupe.WithMemory(troupe.MemoryPolicy{Limit: 16 * room}))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rt.Close(context.Background())) })

	g := new(troupe.Graph)
	x := tensor.Of(g.Input("x", troupe.Uint8, troupe.Symbol("n"), troupe.Const(2)))
	v := tensor.Of(g.Variable("v", troupe.Uint8, troupe.Symbol("rows"), troupe.Const(2)))
	g.Output("y", x.Add(v.Sum(0).Cast(troupe.Uint8)).Value())
	sealed, err := opaque.Inside(g).Sealed()
	require.NoError(t, err)
	encoded, err := convert.EncodeGraph(sealed)
	require.NoError(t, err)

	s := &Server{Config: Config{MaxBytes: room}, store: newStore(room), inputs: semaphore.NewWeighted(room), outputs: semaphore.NewWeighted(room)}
	_, err = s.store.fetch(t.Context(), encoded.Blobs, func(parts [][]byte) error {
		for i, part := range parts {
			copy(part, encoded.Data[i])
		}
		return nil
	})
	require.NoError(t, err)
	return &bench{s, (*opaque.Open(rt.Supervisor()).Devices.Load())[0], encoded.Blobs}
}

// play serves requests, numbered from 1, for one client. It returns the outputs of their runs, and their errors.
func (b *bench) play(t *testing.T, script []byte) (outputs []byte, errs []error) {
	gen, err := b.device.Await(t.Context())
	require.NoError(t, err)
	peer := new(shyClient)
	peer.link = link.New(peer)
	l, held := peer.link, b.server.Held()
	client := newTenant(b.server, l, b.device, gen)
	for id, in := uint64(1), bytes.NewReader(script); id < link.MaxCalls && l.Err() == nil; id++ {
		request, result := new(pb.Request), new(pb.Result)
		if (protodelim.UnmarshalOptions{MaxSize: link.MaxPacket}).UnmarshalFrom(in, request) != nil {
			break
		}
		ctx, c, err := l.Accept(id)
		require.NoError(t, err)
		errs = append(errs, client.serve(call{c, ctx}, request, result))
		for _, out := range result.Outputs {
			outputs = append(outputs, out.Data...)
		}
	}
	l.Fail(io.EOF)
	l.Wait()
	require.NoError(t, client.release())
	require.Equal(t, held, b.server.Held())
	require.False(t, gen.Ledger.Ended(), "the device was lost")
	return outputs, errs
}

// script runs the graph before, between and after updates of its variable.
func (b *bench) script(t testing.TB) []byte {
	const program, variable, element = 1, 2, uint32(ir.Uint8)
	run := func(trace bool, into *pb.Tensor) *pb.Request {
		in := []*pb.Tensor{{Type: element, Shape: []int64{1, 2}, Data: []byte{10, 20}}, {Variable: variable}}
		return &pb.Request{Kind: &pb.Request_Run{Run: &pb.Run{Program: program, Tensors: in, Outputs: []*pb.Tensor{into}, Trace: trace}}}
	}
	update := func(size int64, data []byte, ranges ...*pb.Range) *pb.Request {
		return &pb.Request{Kind: &pb.Request_Update{Update: &pb.Update{Deltas: []*pb.Delta{{Variable: variable, Size: size, Ranges: ranges, Data: data}}}}}
	}
	var script bytes.Buffer
	for _, request := range []*pb.Request{
		{Kind: &pb.Request_Load{Load: &pb.Load{Blobs: b.blobs}}},
		{Kind: &pb.Request_Declare{Declare: &pb.Tensor{Type: element, Shape: []int64{4, 2}}}},
		run(false, new(pb.Tensor)),
		update(4, []byte{1, 2, 3, 4}, &pb.Range{Size: 4}),
		run(true, new(pb.Tensor)),
		update(6, []byte{9, 5, 6}, &pb.Range{Offset: 1, Size: 1}, &pb.Range{Offset: 4, Size: 2}),
		run(false, &pb.Tensor{Type: element, Shape: []int64{1, 2}}),
		update(2, nil),
		run(false, new(pb.Tensor)),
		{Kind: &pb.Request_Forget{Forget: variable}},
		{Kind: &pb.Request_Unload{Unload: program}},
	} {
		_, err := protodelim.MarshalTo(&script, request)
		require.NoError(t, err)
	}
	return script.Bytes()
}

func TestRunsFollowUpdates(t *testing.T) {
	b := newBench(t)
	outputs, errs := b.play(t, b.script(t))
	require.NoError(t, errors.Join(errs...))
	require.Equal(t, []byte{10, 20, 14, 26, 19, 39, 11, 29}, outputs)
}

func FuzzCalls(f *testing.F) {
	corpus, b := fuzz.NewCorpus(f), newBench(f)
	corpus.Add(b.script(f))
	refusals := []error{
		nil, driver.ErrInvalid, driver.ErrUnsupported, driver.ErrOverloaded, driver.ErrOutOfMemory, io.EOF, context.Canceled, context.DeadlineExceeded,
	}
	corpus.Fuzz(func(t *testing.T, script []byte) {
		_, errs := b.play(t, script)
		for _, err := range errs {
			require.True(t, slices.ContainsFunc(refusals, func(class error) bool { return errors.Is(err, class) }), err)
		}
	})
}

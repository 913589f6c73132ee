package ledger

import "context"

// Patch is [Timeline.Upload] of one chunk at most, which fill writes straight to pinned memory.
// The copy also follows the work at after, which has not declared its access.
func (tl *Timeline) Patch(ctx context.Context, name string, dst *Region, after []Point, fill func([]byte)) error {
	return tl.At(tl.copyOnce(ctx, dst.Size, func(stage *Region) *Op {
		fill(stage.Bytes())
		op := NewCopy(name, dst, stage)
		for _, p := range after {
			if !p.done() {
				op.After = addPoint(op.After, p)
			}
		}
		return op
	}, nil), name)
}

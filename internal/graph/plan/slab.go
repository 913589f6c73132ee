package plan

// slab hands out short slices from long ones. A new shape is planned while its caller waits,
// and most of that time would go on allocating.
type slab[T any] []T

// take returns n zeros, with no room to append.
func (s *slab[T]) take(n int) []T {
	const chunk = 256
	if len(*s) < n {
		*s = make([]T, max(n, chunk))
	}
	taken := (*s)[:n:n]
	*s = (*s)[n:]
	return taken
}

func (s *slab[T]) clone(items []T) []T {
	if len(items) == 0 {
		return nil
	}
	return append(s.take(len(items))[:0], items...)
}

// zeroed returns n zeros, in list's memory if that has room.
func zeroed[T any](list []T, n int) []T { return append(list[:0], make([]T, n)...) }

package session

import (
	"errors"
	"maps"
	"slices"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/graph/variable"
	"github.com/troupe/troupe/internal/tree/lease"
)

// version is one graph of a model.
type version struct {
	model              *lease.Model
	graph              *ir.Graph
	variables          []*variable.Variable
	replace, unchecked bool
	runs               int
	// retired is set once no new run can get it.
	retired bool
	// built is the request that is waiting for it.
	built *lease.Done
}

func errRemoved() error { return driver.Errorf(driver.ErrClosed, "the model has been closed") }

func (s *session) build(msg *lease.Build) {
	v := &version{model: msg.Model, graph: msg.Graph, variables: msg.Variables, replace: msg.Replace, unchecked: msg.Unchecked, built: msg.Done}
	if err := s.unsuited(v); err != nil {
		msg.Reject(err)
		return
	}
	s.building[v], s.news = true, append(s.news, v)
	s.versions[v.model]++
	for _, m := range s.members {
		if g := m.generation; g != nil {
			g.unloaded = append(g.unloaded, v)
		}
	}
}

// unsuited says why v must not take the place of its model's current version.
func (s *session) unsuited(v *version) error {
	if old := s.models[v.model]; old != nil && !v.unchecked {
		if err := v.graph.Suits(old.graph); err != nil {
			return &driver.Error{Class: driver.ErrInvalid, Text: "the graph does not suit the model's callers, and AllowNewPorts was not given", Err: err}
		}
	}
	return nil
}

// reviewBuilds is for after a change that may decide any build.
func (s *session) reviewBuilds() { s.news = slices.AppendSeq(s.news, maps.Keys(s.building)) }

func (s *session) retire(v *version) { v.retired, s.retired = true, append(s.retired, v) }

func (s *session) unload(msg *lease.Unload) {
	if v := s.models[msg.Model]; v != nil {
		delete(s.models, msg.Model)
		s.retire(v)
	}
	if s.versions[msg.Model] > 1 {
		s.reviewBuilds() // a replacement may be under way
	}
	s.unloading = append(s.unloading, msg)
}

// settleBuilds makes current each version that has been loaded.
func (s *session) settleBuilds() {
	news := s.news
	s.news = nil
	for _, v := range news {
		if v.built == nil {
			continue
		}
		done, err := s.outcome(v)
		if done {
			err = s.unsuited(v) // another replacement may have come first
		}
		if err != nil {
			v.built.Reject(err)
		} else if !done && !v.built.Settled() {
			continue
		}
		if old := s.models[v.model]; !v.built.Resolve(struct{}{}) {
			s.retire(v)
		} else if s.models[v.model] = v; old != nil {
			s.retire(old)
		}
		delete(s.building, v)
		v.built = nil
	}
}

// outcome reports whether every working device has loaded v, and at least one. A
// device that has no room for it is left out, as long as another has, and so is one
// that fails while it is joining: that is for its Add to report.
func (s *session) outcome(v *version) (done bool, err error) {
	switch {
	case s.closing.Err() != nil:
		return false, errClosed()
	case v.replace && s.models[v.model] == nil:
		return false, errRemoved()
	}
	var loaded, pending, restarting bool
	for _, site := range s.table.Sites {
		m := s.members[site]
		if !m.working() {
			restarting = restarting || !site.Gone
			continue
		}
		switch done, failure := m.outcome(v); {
		case !done:
			pending = true
		case failure == nil:
			loaded = true
		case m.added == nil && !errors.Is(failure, driver.ErrOutOfMemory):
			return false, failure
		}
	}
	if !loaded && !pending && !restarting {
		return false, s.whyNowhere(v)
	}
	return loaded && !pending, nil
}

// whyNowhere says what keeps each device from running v.
func (s *session) whyNowhere(v *version) error {
	var reasons []error
	for _, site := range s.table.Sites {
		if m := s.members[site]; m.working() {
			_, err := m.outcome(v)
			reasons = append(reasons, err)
		} else {
			reasons = append(reasons, m.gone)
		}
	}
	return &driver.Error{Class: driver.ErrUnavailable, Text: "the session has no device that can run it", Err: errors.Join(reasons...)}
}

// collectVersions unloads the retired versions whose last run has ended, and answers
// for the closed models that have no version left.
func (s *session) collectVersions() {
	s.retired = slices.DeleteFunc(s.retired, func(v *version) bool {
		if v.runs > 0 {
			return false
		}
		if s.versions[v.model]--; s.versions[v.model] == 0 {
			delete(s.versions, v.model)
		}
		for _, m := range s.members {
			if m.generation != nil {
				m.generation.unload(v)
			}
			if source := m.sources[v]; source != nil {
				source.Close()
				delete(m.sources, v)
			}
		}
		v.graph, v.variables = nil, nil // a device that is away still lists v
		return true
	})
	s.unloading = slices.DeleteFunc(s.unloading, func(msg *lease.Unload) bool {
		if s.versions[msg.Model] == 0 {
			msg.Resolve(struct{}{})
		}
		return msg.Settled()
	})
}

func (g *generation) unload(v *version) {
	if a := g.loads[v]; a != nil {
		a.unload()
	}
	delete(g.loads, v)
	for _, slot := range g.idle {
		slot.Tidy()
	}
}

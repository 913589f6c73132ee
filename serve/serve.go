// Package serve puts a folder of models behind the protocols that clients already speak: the Open
// Inference Protocol over HTTP and gRPC, OpenAI's embeddings, and Text Embeddings Inference's.
//
//	server, err := serve.New(ctx, rt, "models", serve.Options{})
//	defer server.Close(ctx)
//	mux.Handle("/", server)
//
// Each folder or link in the folder is a model: Triton's NAME/1/model.onnx, or a folder for package
// text. The server follows the folder, and swaps a new version in with no failed request. gRPC
// needs only an [http.Server] that takes HTTP/2. docs/serving.md has the routes and the limits.
package serve

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/web"
)

// Options configure a server. A zero field takes its default.
type Options struct {
	// Token is the bearer token that every route but those of health asks for. Without one, only
	// requests that come to a loopback address are served, unless Open is set.
	Token string
	Open  bool

	// Precision is that of float32 models' operations.
	Precision troupe.Precision
	// Default names the model for a request that names none, where several could take it.
	Default string
	// Poll is how often the folder is looked at: each second. If it is negative, only
	// [Server.Reload] looks.
	Poll time.Duration

	// MaxBody bounds a request's body, and MaxAnswer its outputs, in bytes: 64 and 256 MiB.
	MaxBody, MaxAnswer int
	// Memory bounds the bytes that all requests hold together: 1 GiB. Their garbage may take as
	// much again, unless GOMEMLIMIT has it collected sooner.
	Memory int
	// Queue bounds the requests that one model has waiting or running: 512.
	Queue int
	// Timeout bounds a request's time from when its body has arrived: 90 s.
	Timeout time.Duration
}

// Server is an [http.Handler] for a folder of models. It is safe for concurrent use.
type Server struct {
	opts   Options
	rt     *troupe.Runtime
	room   *web.Room
	routes *http.ServeMux
	models *repository
}

// slowGrace is how long a slow client is safe from making way for others.
const slowGrace = time.Second

// New loads the models in a folder onto all of rt's devices, and returns once each serves or has
// failed. A model's failure is no error: the logs, the status page and the repository's index say why.
func New(ctx context.Context, rt *troupe.Runtime, folder string, opts Options) (*Server, error) {
	if rt == nil || min(opts.MaxBody, opts.MaxAnswer, opts.Memory, opts.Queue) < 0 || opts.Timeout < 0 {
		return nil, invalid("a server needs a runtime, and limits that are not negative")
	}
	opts.MaxBody, opts.MaxAnswer, opts.Memory = cmp.Or(opts.MaxBody, 64<<20), cmp.Or(opts.MaxAnswer, 256<<20), cmp.Or(opts.Memory, 1<<30)
	opts.Queue, opts.Timeout, opts.Poll = cmp.Or(opts.Queue, 512), cmp.Or(opts.Timeout, 90*time.Second), cmp.Or(opts.Poll, time.Second)
	s := &Server{opts: opts, rt: rt, room: web.NewRoom(opts.Memory, slowGrace), routes: http.NewServeMux()}
	s.routeInference()
	s.routeGRPC()
	s.routeOpenAI()
	s.routeTEI()
	var err error
	if s.models, err = newRepository(rt, folder, &s.opts); err != nil {
		return nil, err
	}
	if err := s.Reload(ctx); err != nil {
		return nil, errors.Join(err, s.Close(context.WithoutCancel(ctx)))
	}
	if opts.Default != "" && s.models.named(opts.Default) == nil {
		s.models.log.Warn("the default model is not in the folder", zap.String("model", opts.Default))
	}
	s.models.follow()
	return s, nil
}

// ServeHTTP serves every protocol. It takes the paths under /v1, /v2, /models and
// /inference.GRPCInferenceService, and /embed, /rerank, /predict, /info and /health.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// Reload takes in the folder's changes now, and tries again what has failed. Its error is about
// the folder, never about a model.
func (s *Server) Reload(ctx context.Context) error { return s.models.scan(ctx, true) }

// Close finishes the requests that have reached a model, and releases the models. Later requests
// are refused. If ctx ends first, it goes on in the background.
func (s *Server) Close(ctx context.Context) error {
	if s == nil {
		return nil
	}
	return s.models.close(ctx)
}

// ready is whether a request could be served, now or after a restart.
func (s *Server) ready() bool {
	for _, member := range s.rt.Tree() {
		if member.Kind != troupe.KindDevice {
			continue
		}
		if state := member.State; state != troupe.Quarantined && state != troupe.GivenUp && state != troupe.Stopping {
			return s.models.serves()
		}
	}
	return false
}

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/zap"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/observe"
	"github.com/troupe/troupe/status"
)

const (
	// A request has this long for each of arriving, waiting for memory, running and leaving.
	stageTimeout = 30 * time.Second
	defaultLimit = 16
	// These are in MiB. The lobby has an eighth, which must hold the largest body.
	defaultMemory, minMemory, maxMemory = 1024, 8 * maxBody >> 20, 1 << 30
	// maxWaiting is how many connections there may be beside those that are worked for.
	maxWaiting = 1024
	// slowGrace is how long a slow client is safe from being dropped.
	slowGrace = time.Second
)

type server struct {
	on            target
	listen, model string
	precision     troupe.Precision
	limit         int
	lobby         *lobby
	workBytes     int
}

func serveCommand() *cobra.Command {
	var (
		s      server
		memory int
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the filter and a model over HTTP, with health, metrics and a status page",
		Long: fmt.Sprintf(`Serve the filter and a model over HTTP, with health, metrics and a status page.

  POST /filter             a PNG, JPEG or WebP in, a PNG of its edges out
  POST /infer              a float32 .npy in, the first output or ?output=NAME out
  GET  /healthz, /readyz   liveness and readiness
  GET  /metrics            for Prometheus
  GET  /debug/troupe       a live page, to which / leads; /debug/troupe.json has the same facts

Bad input gets 400; a body past %d MiB, a picture past %d million pixels or a request
that can never fit in --memory, 413; a request past --limit, 429; and one that no
device can take, 503. On Linux each device is isolated, with a standby. A signal
drains the server. It authenticates nobody, so it listens on loopback by default.`, maxBody>>20, maxServedPixels/1_000_000),
		Example: `  demo serve
  demo serve --device cuda:0 --model resnet18.onnx
  curl --data-binary @photo.jpg -o edges.png http://127.0.0.1:8080/filter`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(s.on.ids) == 0 || s.limit < 1 {
				return usageError(cmd, errors.New("serve needs a --device, and a --limit of at least 1"))
			}
			if memory < minMemory || memory > maxMemory {
				return usageError(cmd, fmt.Errorf("--memory is in MiB, from %d to %d", minMemory, maxMemory))
			}
			s.lobby = newLobby(maxWaiting+s.limit, memory<<20/8, slowGrace)
			s.workBytes = memory<<20 - s.lobby.maxBytes
			return s.run(cmd)
		},
	}
	s.on.addFlags(cmd, "`ID` of a device; repeat it to share the work", cpuID)
	s.on.addWorkerFlags(cmd)
	cmd.Flags().StringVar(&s.listen, "listen", "127.0.0.1:8080", "listen on `ADDR`")
	cmd.Flags().StringVar(&s.model, "model", "", "serve the ONNX model in `FILE` at /infer")
	addPrecisionFlag(cmd, &s.precision)
	cmd.Flags().IntVar(&s.limit, "limit", defaultLimit, "work on at most `N` requests at once")
	cmd.Flags().IntVar(&memory, "memory", defaultMemory, "keep requests within `N` MiB of host memory, workers included")
	return cmd
}

func (s *server) run(cmd *cobra.Command) error {
	api, err := newAPI(s.model, s.precision)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return err
	}
	defer listener.Close()

	log := jsonLog(cmd.ErrOrStderr())
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo())
	if err != nil {
		return err
	}
	monitor := new(status.Monitor)

	mux := http.NewServeMux()
	// Each client that stalled would hold a compressor.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /healthz", monitor.ServeLive)
	mux.HandleFunc("GET /readyz", monitor.ServeReady)
	mux.Handle("GET /{$}", http.RedirectHandler("/debug/troupe", http.StatusFound))
	mux.HandleFunc("GET /debug/troupe", monitor.ServePage)
	mux.HandleFunc("GET /debug/troupe.json", monitor.ServeJSON)
	web := &http.Server{
		Handler: mux, ErrorLog: zap.NewStdLog(log), MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: stageTimeout, WriteTimeout: 4 * stageTimeout, IdleTimeout: time.Minute,
	}
	s.lobby.TCPListener = listener.(*net.TCPListener)
	s.lobby.follow(web)

	// A signal stops the server, and only then the runtime that its requests need.
	return s.on.use(context.WithoutCancel(cmd.Context()), func(ctx context.Context, rt *troupe.Runtime) error {
		if err := api.build(ctx, rt, s.workBytes); err != nil {
			return err
		}
		guard := &guard{slots: make(chan struct{}, s.limit), budget: api.budget, log: log}
		mux.Handle("POST /filter", guard.handler(api.filter))
		mux.Handle("POST /infer", guard.handler(api.infer))
		fmt.Fprintf(cmd.OutOrStdout(), "listening on http://%s\n", listener.Addr())
		return serveUntil(cmd.Context(), web, s.lobby)
	},
		troupe.WithLogger(log), monitor.Option(), observe.Metrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))),
		// Requests wait through a restart, so restarts are kept quick and quarantine is a last resort.
		troupe.WithRestart(troupe.RestartPolicy{Budget: 30, MaxDelay: 250 * time.Millisecond}),
	)
}

// serveUntil serves until ctx ends, and then finishes the requests under way.
func serveUntil(ctx context.Context, web *http.Server, listener net.Listener) error {
	defer web.Close()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), web.WriteTimeout)
	defer cancel()
	return web.Shutdown(ctx)
}

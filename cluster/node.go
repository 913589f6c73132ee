package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/netip"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/cluster/internal/gateway"
	"github.com/troupe/troupe/cluster/internal/link"
	"github.com/troupe/troupe/cluster/internal/registry"
	"github.com/troupe/troupe/cluster/internal/userkey"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/tree/supervised"
)

// NodeOptions configure a node. A zero field but Address takes its default.
type NodeOptions struct {
	// Address is the host and port to listen on. Port 0 takes a free one.
	Address string
	// TLS is required unless Address is loopback. It needs a certificate and ClientCAs,
	// and every client must show a certificate from one of those, whatever ClientAuth says.
	// Without it the node admits only its own user, by a key in [os.UserConfigDir].
	TLS *tls.Config
	// Etcd lists endpoints under which to register. Those with https:// use TLS too.
	Etcd []string
	// Advertise is the address to register: the one listened on.
	Advertise string
	// Hosts holds the functions of graphs' host nodes, by the nodes' names. Go kernels
	// and library calls are found among those that the runtime's drivers were made with.
	// A function must be the graph's own: a closure or a method value needs a [troupe.Label].
	Hosts map[string]func(ctx context.Context, args []troupe.Tensor) error
	// MaxBytes bounds each of three things in host memory: the constants and variables held, the
	// inputs and updates in transit and the outputs in transit: 8 GiB. A run waits for room.
	MaxBytes int
	// Logger is told of clients that come and go. The default is silence.
	Logger *zap.Logger
}

// Node offers a runtime's devices to clients.
type Node struct {
	server *gateway.Server
	entry  *registry.Entry
	leave  sync.Once
}

// Listen starts a node on rt, which stays the caller's to use, and to close after the
// node. ctx bounds only the start.
//
// Proto.Actor silences gRPC's process-wide logger here, without a lock, so call Listen
// before the process uses gRPC for anything else.
func Listen(ctx context.Context, rt *troupe.Runtime, opts NodeOptions) (*Node, error) {
	cfg, err := opts.config(rt)
	if err != nil {
		return nil, err
	}
	if opts.TLS == nil {
		if _, err := userkey.Config(); err != nil {
			return nil, err // rather than refuse every client
		}
	}
	n := new(Node)
	if n.server, err = gateway.Start(cfg); err != nil {
		return nil, err
	}
	if len(opts.Etcd) == 0 {
		return n, nil
	}
	address, err := link.ParseAddress(cmp.Or(opts.Advertise, n.Addr()))
	if err == nil {
		n.entry, err = registry.Register(ctx, registry.Config{Endpoints: opts.Etcd, TLS: opts.TLS}, address, cfg.Log)
	}
	if err != nil {
		_ = n.Close(ctx) // err says more
		return nil, err
	}
	return n, nil
}

func (opts NodeOptions) config(rt *troupe.Runtime) (cfg gateway.Config, err error) {
	if rt == nil || opts.MaxBytes < 0 {
		return cfg, invalid("a node needs a runtime, and a limit that is not negative")
	}
	if cfg.Address, err = link.ParseAddress(opts.Address); err != nil {
		return cfg, err
	}
	if err := cfg.Address.CheckTrust(opts.TLS); err != nil {
		return cfg, err
	}
	if ip, _ := netip.ParseAddr(cfg.Address.Host); len(opts.Etcd) > 0 && opts.Advertise == "" && (cfg.Address.Host == "" || ip.IsUnspecified()) {
		return cfg, invalid("%s is every interface, so the node needs an address to advertise in etcd", cfg.Address)
	}
	if cfg.TLS, err = mutual(opts.TLS); err != nil {
		return cfg, err
	}
	cfg.Hosts, cfg.MaxBytes, cfg.Log = adaptHosts(opts.Hosts), cmp.Or(opts.MaxBytes, 8<<30), cmp.Or(opts.Logger, zap.NewNop())
	cfg.Devices = func() []*supervised.Device { return devicesOf(rt) }
	return cfg, nil
}

func devicesOf(rt *troupe.Runtime) []*supervised.Device {
	return *opaque.Open(rt.Supervisor()).Devices.Load()
}

// mutual returns a copy of config that no client passes without a certificate.
func mutual(config *tls.Config) (*tls.Config, error) {
	switch {
	case config == nil:
		return nil, nil
	case config.ClientCAs == nil:
		return nil, invalid("a node's TLS needs ClientCAs: without them it would trust every public authority")
	case len(config.Certificates) == 0 && config.GetCertificate == nil:
		return nil, invalid("a node's TLS needs a certificate")
	case config.GetConfigForClient != nil:
		return nil, invalid("a node's TLS cannot have GetConfigForClient, which could waive the client's certificate")
	}
	config = config.Clone()
	config.ClientAuth = tls.RequireAndVerifyClientCert
	return config, nil
}

// Addr returns the address that the node listens on.
func (n *Node) Addr() string { return n.server.Addr() }

// Close drains the node: it leaves etcd, its clients place new runs elsewhere, and the
// runs that it has are finished. If ctx ends first, those are cut off, and are lost to
// their clients. Close may be called again, and concurrently.
func (n *Node) Close(ctx context.Context) error {
	if n.entry != nil {
		n.leave.Do(func() { n.entry.Close(ctx) })
	}
	return n.server.Close(ctx)
}

func invalid(format string, args ...any) error {
	return driver.Errorf(driver.ErrInvalid, format, args...)
}

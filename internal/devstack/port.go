package devstack

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"
	// Linux and macOS number outgoing connections from 32768 upwards. Below that,
	// none can take a server's port while it restarts.
	firstPort, lastPort = 20000, 32767
	portAttempts        = 200
)

// A Port is a free TCP port on loopback that no other stack will choose, even while
// nothing listens on it. The claim is a UDP socket of the same number, which holds
// across processes and users, and ends with its owner.
type Port struct {
	number int
	claim  net.PacketConn
}

// ReservePort reserves the preferred port, or any other if that is taken or 0.
func ReservePort(preferred int) (*Port, error) {
	var err error
	for attempt := range portAttempts {
		number := preferred
		if attempt > 0 || number == 0 {
			number = firstPort + rand.IntN(lastPort-firstPort+1)
		}
		port := &Port{number: number}
		if err = port.reserve(); err == nil {
			return port, nil
		}
	}
	return nil, fmt.Errorf("found no free port on %s: %w", loopback, err)
}

func (p *Port) reserve() (err error) {
	if p.claim, err = net.ListenPacket("udp", p.Addr()); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", p.Addr())
	if err != nil {
		p.Release()
		return err
	}
	return listener.Close()
}

// Addr returns host:port.
func (p *Port) Addr() string { return net.JoinHostPort(loopback, strconv.Itoa(p.number)) }

// Release lets others choose the port.
func (p *Port) Release() { _ = p.claim.Close() }

// reservePort reserves a port for as long as the server is open.
func (s *Server) reservePort(preferred int) (*Port, error) {
	port, err := ReservePort(preferred)
	if err == nil {
		s.ports = append(s.ports, port)
	}
	return port, err
}

package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 5 * time.Minute // seconds are usual; a saturated machine needs far more
	stopTimeout  = 30 * time.Second
	probeTimeout = 5 * time.Second
	probeEvery   = 100 * time.Millisecond
)

// A Server is one PostgreSQL server, Kafka broker or Connect worker. It keeps its
// ports and data from one start to the next, until Close.
type Server struct {
	name    string
	logPath string
	ports   []*Port
	command func() (*exec.Cmd, error) // also writes the current settings
	ready   func(context.Context) error
	stop    syscall.Signal // asks for a clean shutdown
	abort   syscall.Signal // ends it at once, with its children

	mu       sync.Mutex
	process  *process // nil once we have ended it
	paused   []int
	logStart int64 // where the latest run's output begins
}

// Start starts the server, unless it runs already, and waits until it answers.
func (s *Server) Start(ctx context.Context) error {
	p, err := s.launch()
	if err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	deadline := time.After(startTimeout)
	for {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		err := s.ready(probe)
		cancel()
		if err == nil {
			return nil
		}
		if errors.Is(err, errWrongPassword) {
			s.halt()
			return err
		}
		select {
		case <-time.After(probeEvery):
		case <-p.exited:
			return s.withLog(fmt.Errorf("%s did not start (%s)", s.name, p.cmd.ProcessState))
		case <-deadline:
			s.halt()
			return s.withLog(fmt.Errorf("%s did not answer within %s: %w", s.name, startTimeout, err))
		case <-ctx.Done():
			s.halt()
			return context.Cause(ctx)
		}
	}
}

func (s *Server) launch() (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil && s.process.running() {
		return s.process, nil
	}
	cmd, err := s.command()
	if err != nil {
		return nil, err
	}
	log, size, err := openLog(s.logPath)
	if err != nil {
		return nil, err
	}
	p, err := spawn(cmd, log, s.abort)
	if err != nil {
		_ = log.Close()
		return nil, err
	}
	go func() {
		<-p.exited
		_ = log.Close()
	}()
	s.process, s.paused, s.logStart = p, nil, size
	return p, nil
}

// Stop shuts the server down cleanly. One that takes too long is ended by force,
// and that is an error.
func (s *Server) Stop() error {
	s.Resume()
	p := s.disown()
	if p == nil {
		return nil
	}
	_ = p.cmd.Process.Signal(s.stop) // fails only when the process is gone
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		p.abort()
		return s.withLog(fmt.Errorf("%s did not stop within %s and was ended by force", s.name, stopTimeout))
	}
}

// Kill ends the server and its children with SIGKILL, as a crash would.
func (s *Server) Kill() error {
	p := s.disown()
	if p == nil {
		return nil
	}
	pids, err := p.freeze()
	if err != nil {
		p.abort()
		return fmt.Errorf("kill %s: %w", s.name, err)
	}
	p.thaw(pids, syscall.SIGKILL)
	<-p.exited
	return nil
}

// Pause freezes the server with SIGSTOP: its connections stay open and get no answer.
func (s *Server) Pause() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return fmt.Errorf("pause %s: it is not running", s.name)
	}
	pids, err := s.process.freeze()
	if err != nil {
		return fmt.Errorf("pause %s: %w", s.name, err)
	}
	s.paused = pids
	return nil
}

// Resume undoes Pause.
func (s *Server) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused != nil {
		s.process.thaw(s.paused, syscall.SIGCONT)
		s.paused = nil
	}
}

// Close ends the server at once and gives up its ports. Its files stay.
func (s *Server) Close() {
	s.halt()
	for _, port := range s.ports {
		port.Release()
	}
}

// PID returns the id of the server's process, or 0 when it is not running.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil || !s.process.running() {
		return 0
	}
	return s.process.cmd.Process.Pid
}

// LogPath returns the file that holds the server's output.
func (s *Server) LogPath() string { return s.logPath }

// watch waits for the end of the current run, or of ctx. It reports an end that
// we did not bring about.
func (s *Server) watch(ctx context.Context) error {
	p := s.current()
	if p == nil {
		return nil
	}
	select {
	case <-ctx.Done():
		return nil
	case <-p.exited:
	}
	if s.current() != p {
		return nil
	}
	return s.withLog(fmt.Errorf("%s died (%s)", s.name, p.cmd.ProcessState))
}

func (s *Server) current() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// disown hands over the running process, if any, to a caller who will end it.
func (s *Server) disown() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.process
	s.process, s.paused = nil, nil
	if p == nil || !p.running() {
		return nil
	}
	return p
}

func (s *Server) halt() {
	if p := s.disown(); p != nil {
		p.abort()
	}
}

func (s *Server) withLog(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Errorf("%w; the end of %s:\n%s", err, s.logPath, tailOfFile(s.logPath, s.logStart))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

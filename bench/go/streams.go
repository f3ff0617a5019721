//go:build linux

// Small programs that serve streams of requests.

package main

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ordered transforms n blocks in parallel and keeps their order, as a parallel compressor
// does. Each block gets a goroutine and a channel, and up to 32 such channels wait in line.
func ordered(n int) result {
	type block [32]int64
	line := make(chan chan block, 32)
	start := time.Now()
	go func() {
		for i := range n {
			out := make(chan block, 1)
			line <- out
			go func() { out <- block{31: crunch(i, 10+pick(i, 100))} }()
		}
		close(line)
	}()
	var digest int64
	for out := range line {
		b := <-out
		digest = crunch(int(digest+b[31]), 1)
	}
	return nsPer(time.Since(start), n, digest)
}

// pause is a sleep that ctx cuts short.
func pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runCommand calls a backend in a goroutine, under a timeout. It returns 1 if that expires.
func runCommand(ctx context.Context, command int) int64 {
	hangs := pick(command, 16) == 0
	timeout := time.Minute
	if hangs {
		timeout = time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var value int64
	done := make(chan error, 1)
	go func() {
		if hangs {
			done <- pause(ctx, time.Hour)
			return
		}
		value = crunch(command, 20)
		done <- nil
	}()
	if errors.Is(<-done, context.DeadlineExceeded) {
		return 1
	}
	return value
}

func serveSession(ctx context.Context, commands <-chan int, replies chan<- int64) {
	for {
		select {
		case command := <-commands:
			select {
			case replies <- runCommand(ctx, command):
			case <-ctx.Done():
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// sessions has 400 users open n sessions each, give four commands and hang up. A session has a
// context and a sleeping keep-alive; a command has a context inside it, and one in 16 times out.
func sessions(n int) result {
	const users, length = 400, 4
	start := time.Now()
	total := sumOver(users, func(user int) (sum int64) {
		for id := user * n; id < (user+1)*n; id++ {
			ctx, hangUp := context.WithCancel(context.Background())
			commands, replies := make(chan int), make(chan int64)
			var wg sync.WaitGroup
			wg.Go(func() {
				wg.Go(func() {
					for pause(ctx, 30*time.Second) == nil {
					}
				})
				serveSession(ctx, commands, replies)
			})
			for i := range length {
				commands <- id*length + i
				sum += <-replies
			}
			hangUp()
			wg.Wait()
		}
		return sum
	})
	return nsPer(time.Since(start), users*n, total)
}

//go:build linux

// Workloads that combine several primitives in common patterns.

package main

import (
	"context"
	"sync"
	"time"
)

// sieve finds n primes with a chain of filters on unbuffered channels.
func sieve(n int) result {
	start := time.Now()
	numbers := make(chan int64)
	go func() {
		for v := int64(2); ; v++ {
			numbers <- v
		}
	}()
	var sum int64
	last := numbers
	for range n {
		in, out := last, make(chan int64)
		prime := <-in
		go func() {
			for v := range in {
				if v%prime != 0 {
					out <- v
				}
			}
		}()
		sum += prime
		last = out
	}
	return millis(time.Since(start), sum)
}

// forkjoin computes Fibonacci number n with a goroutine for one branch of every call.
func forkjoin(n int) result {
	start := time.Now()
	sum := fibonacci(int64(n))
	return millis(time.Since(start), sum)
}

func fibonacci(n int64) int64 {
	if n < 2 {
		return n
	}
	var left int64
	var wg sync.WaitGroup
	wg.Go(func() { left = fibonacci(n - 1) })
	right := fibonacci(n - 2)
	wg.Wait()
	return left + right
}

// rpc has 200 clients make n calls each to 16 servers. Every call has a reply
// channel of its own and a timeout.
func rpc(n int) result {
	const clients, servers = 200, 16
	type request struct {
		seed  int
		reply chan int64
	}
	requests := make(chan request, 64)
	start := time.Now()
	for range servers {
		go func() {
			for r := range requests {
				r.reply <- crunch(r.seed, 20)
			}
		}()
	}
	total := sumOver(clients, func(int) (sum int64) {
		timeout := time.NewTimer(time.Minute)
		for i := range n {
			reply := make(chan int64, 1)
			requests <- request{i, reply}
			timeout.Reset(time.Minute)
			select {
			case v := <-reply:
				sum += v
			case <-timeout.C:
			}
		}
		return sum
	})
	return nsPer(time.Since(start), clients*n, total)
}

// pubsub sends n messages of 64 bytes to each of 1,000 subscribers.
func pubsub(n int) result {
	var feeds [1_000]chan [8]int64
	start := time.Now()
	for i := range feeds {
		feeds[i] = make(chan [8]int64, 8)
	}
	go func() {
		for v := range int64(n) {
			for _, feed := range feeds {
				feed <- [8]int64{7: v}
			}
		}
		for _, feed := range feeds {
			close(feed)
		}
	}()
	total := sumOver(len(feeds), func(i int) (sum int64) {
		for message := range feeds[i] {
			sum += message[7]
		}
		return sum
	})
	return nsPer(time.Since(start), len(feeds)*n, total)
}

// barrier has 256 goroutines meet n times, on a mutex and a condition.
func barrier(n int) result {
	const parties = 256
	var mu sync.Mutex
	opened := sync.NewCond(&mu)
	var arrivals int64
	start := time.Now()
	sumOver(parties, func(int) int64 {
		for round := range int64(n) {
			mu.Lock()
			if arrivals++; arrivals%parties == 0 {
				opened.Broadcast()
			}
			for arrivals < (round+1)*parties {
				opened.Wait()
			}
			mu.Unlock()
		}
		return 0
	})
	return nsPer(time.Since(start), parties*n, arrivals)
}

// hedge has 50 clients make n requests each. A request starts eight goroutines,
// takes the answer of the only one that gives any, cancels the rest and waits for them.
func hedge(n int) result {
	const clients, copies = 50, 8
	start := time.Now()
	total := sumOver(clients, func(int) (sum int64) {
		for i := range int64(n) {
			ctx, cancel := context.WithCancel(context.Background())
			answers, never := make(chan int64), make(chan int64)
			var wg sync.WaitGroup
			for c := range copies {
				to := never
				if c == copies-1 {
					to = answers
				}
				wg.Go(func() {
					select {
					case to <- i:
					case <-ctx.Done():
					}
				})
			}
			sum += <-answers
			cancel()
			wg.Wait()
		}
		return sum
	})
	return nsPer(time.Since(start), clients*n, total)
}

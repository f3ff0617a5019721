//go:build linux

// Untuned workloads on TCP and UDP. Tune nothing on these.

package main

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"
)

const largestPage = 16 << 10

// pageSize is 512 bytes to largestPage.
func pageSize(page int) int { return largestPage >> pick(page, 6) }

func dialTCP(ln *net.TCPListener) *net.TCPConn {
	return must(net.DialTCP("tcp4", nil, ln.Addr().(*net.TCPAddr)))
}

// acceptAll serves count connections, each in a goroutine.
func acceptAll(ln *net.TCPListener, count int, serve func(*net.TCPConn)) {
	var handlers sync.WaitGroup
	for range count {
		c := must(ln.AcceptTCP())
		handlers.Go(func() {
			defer c.Close()
			serve(c)
		})
	}
	handlers.Wait()
}

func servePages(c *net.TCPConn) {
	request, body := make([]byte, 8), make([]byte, largestPage)
	for {
		_, err := io.ReadFull(c, request)
		if err == io.EOF {
			return
		}
		check(err)
		page := int(binary.NativeEndian.Uint64(request))
		size := pageSize(page)
		body[size-1] = byte(page)
		must(c.Write(body[:size]))
	}
}

// relay avoids io.Copy, which would splice, so that both programs make the same calls.
func relay(to, from *net.TCPConn) {
	b := make([]byte, 4096)
	for {
		length, err := from.Read(b)
		if err == io.EOF {
			check(to.CloseWrite())
			return
		}
		check(err)
		must(to.Write(b[:length]))
	}
}

// browse downloads count pages over one connection.
func browse(front *net.TCPListener, first, count int) (sum int64) {
	c := dialTCP(front)
	defer c.Close()
	request, body := make([]byte, 8), make([]byte, largestPage)
	for page := first; page < first+count; page++ {
		binary.NativeEndian.PutUint64(request, uint64(page))
		must(c.Write(request))
		size := must(io.ReadFull(c, body[:pageSize(page)]))
		sum += int64(size) + int64(body[size-1])
	}
	return sum
}

// proxy has 24 clients make n connections each through a TCP proxy, for 40 pages of up to 16 KiB.
// The proxy dials the origin for each, copies both ways in two goroutines, and passes on the closes.
func proxy(n int) result {
	const clients, pages = 24, 40
	loopback := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	front, origin := must(net.ListenTCP("tcp4", loopback)), must(net.ListenTCP("tcp4", loopback))
	defer front.Close()
	defer origin.Close()
	tunnel := func(client *net.TCPConn) {
		upstream := dialTCP(origin)
		defer upstream.Close()
		var requests sync.WaitGroup
		requests.Go(func() { relay(upstream, client) })
		relay(client, upstream)
		requests.Wait()
	}
	var servers sync.WaitGroup
	start := time.Now()
	servers.Go(func() { acceptAll(origin, clients*n, servePages) })
	servers.Go(func() { acceptAll(front, clients*n, tunnel) })
	total := sumOver(clients, func(client int) (sum int64) {
		for id := client * n; id < (client+1)*n; id++ {
			sum += browse(front, id*pages, pages)
		}
		return sum
	})
	servers.Wait()
	return nsPer(time.Since(start), clients*n*pages, total)
}

const datagramSize = 64

func serveNames(server *net.UDPConn, count int) {
	var handlers sync.WaitGroup
	for range count {
		packet := make([]byte, datagramSize)
		_, from, err := server.ReadFromUDPAddrPort(packet)
		check(err)
		handlers.Go(func() {
			name := int(binary.NativeEndian.Uint64(packet))
			address := crunch(name, 10)
			if pick(name, 8) == 0 {
				address += fetch(name)
			}
			binary.NativeEndian.PutUint64(packet, uint64(address))
			must(server.WriteToUDPAddrPort(packet, from))
		})
	}
	handlers.Wait()
}

// resolver has 32 clients make n lookups each at a name server on one UDP socket. A lookup sends two
// queries, as for A and AAAA, and awaits both under a deadline. The server has a goroutine for
// each query, and one in eight asks another service. So few are in flight that none is dropped.
func resolver(n int) result {
	const clients, queries = 32, 2
	server := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer server.Close()
	var serving sync.WaitGroup
	start := time.Now()
	serving.Go(func() { serveNames(server, clients*n*queries) })
	total := sumOver(clients, func(client int) (sum int64) {
		c := must(net.DialUDP("udp4", nil, server.LocalAddr().(*net.UDPAddr)))
		defer c.Close()
		packet := make([]byte, datagramSize)
		for id := client * n; id < (client+1)*n; id++ {
			check(c.SetReadDeadline(time.Now().Add(time.Minute)))
			for query := range queries {
				binary.NativeEndian.PutUint64(packet, uint64(id*queries+query))
				must(c.Write(packet))
			}
			for range queries {
				must(c.Read(packet))
				sum += int64(binary.NativeEndian.Uint64(packet))
			}
		}
		return sum
	})
	serving.Wait()
	return nsPer(time.Since(start), clients*n, total)
}

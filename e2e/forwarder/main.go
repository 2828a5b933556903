// Command forwarder ends Hadoop RPC and passes each call on unread, over as many connections as the gateway has for
// a busy user. The benchmark measures it as the most that the gateway could reach if routing, translation and metrics
// cost nothing.
package main

import (
	"context"
	"log"
	"net"
	"os"
	"sync"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/schemas"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: forwarder LISTEN RM USER")
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	var mu sync.Mutex
	var rms [4]*hrpc.Client
	turn := 0
	server := &hrpc.Server{Accept: func(hrpc.Peer, net.Addr) hrpc.Handler {
		mu.Lock()
		defer mu.Unlock()
		turn = (turn + 1) % len(rms)
		if rms[turn] == nil || rms[turn].Err() != nil { // an RM closes idle connections
			rms[turn], err = hrpc.Dial(context.Background(), os.Args[2], hrpc.Peer{
				Dialect:  hrpc.IPC9,
				Protocol: schemas.Newest().ClientProtocol(),
				User:     os.Args[3],
			})
			if err != nil {
				log.Fatal(err)
			}
		}
		backend := rms[turn]
		return func(ctx context.Context, call *hrpc.Call) ([]byte, error) {
			call.IsSpent = true
			return backend.CallWith(ctx, call.Method, call.Body, hrpc.CallOptions{Scratch: call.Scratch})
		}
	}}
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go func() { _ = server.ServeConn(context.Background(), conn) }() // the client is told of a fault
	}
}

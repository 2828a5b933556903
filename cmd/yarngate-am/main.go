// Command yarngate-am runs in an application master's container, beside its command, and translates
// between that AM and a cluster of another release. The gateway adds it to jobs; nobody runs it by hand.
package main

import (
	"os"

	"github.com/yarngate/yarngate/internal/relay"
)

func main() {
	relay.ReleaseReserves()
	os.Exit(relay.Run(os.Args[1:]))
}

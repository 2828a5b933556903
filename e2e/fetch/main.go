// Command fetch downloads the jars of every reference release, and prints each one's name and folder.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/schemas"
)

func main() {
	if err := hadoop.Missing(); err != nil {
		log.Fatal(err)
	}
	for _, release := range schemas.Embedded().Releases() {
		dir, err := hadoop.Fetch(context.Background(), release.String())
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(release, dir)
	}
}

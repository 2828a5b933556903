package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/yarngate/yarngate/internal/wait"
)

const tokenFile = "admin-token"

// AdminToken returns the token that was made when the state was first opened.
func AdminToken(ctx context.Context, state string) (token string, err error) {
	if IsDatabase(state) {
		db, err := connect(ctx, state, toRead)
		if err != nil {
			return "", err
		}
		defer db.close()
		ctx, cancel := context.WithTimeout(ctx, statementTimeout)
		defer cancel()
		err = db.queryValues(ctx, []any{&token}, "SELECT admin_token FROM yarngate_meta")
		return token, err
	}
	path := filepath.Join(state, tokenFile)
	text, err := wait.ForDisk(ctx, path, diskTimeout, func() ([]byte, error) { return os.ReadFile(path) })
	token = strings.TrimSpace(string(text))
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty; remove it, and the gateway's next start makes another", path)
	}
	return token, err
}

// makeTokenFile makes the token unless there is one. The rename keeps a crash from leaving half of it.
func makeTokenFile(dir string) error {
	path := filepath.Join(dir, tokenFile)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(rand.Text() + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

package files

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/internal/network"
)

const maxAnswerBytes = 64 << 20

type webHDFS struct {
	ctx       context.Context
	scheme    string
	addresses []string
	user      string
	login     Kerberos
}

type fileStatus struct {
	PathSuffix, Owner, Permission, Type string
	Length, ModificationTime            int64
}

type webAnswer struct {
	FileStatus      *fileStatus
	FileStatuses    struct{ FileStatus []fileStatus }
	Boolean         *bool
	RemoteException struct{ Exception, Message string }
	redirect        string
}

// passing tells whether an exception says "not here" or "not now".
func passing(class string) bool {
	return strings.HasSuffix(class, "StandbyException") || strings.HasSuffix(class, "SafeModeException") || strings.HasSuffix(class, "RetriableException")
}

// call tries each NameNode until one that is active answers.
func (w *webHDFS) call(method, name string, query url.Values) (answer *webAnswer, err error) {
	if query.Set("user.name", w.user); w.login.NameNode.Service != "" {
		if query.Del("user.name"); w.user != w.login.OwnName {
			query.Set("doas", w.user)
		}
	}
	for _, address := range w.addresses {
		target := url.URL{Scheme: w.scheme, Host: address, Path: "/webhdfs/v1" + name, RawQuery: query.Encode()}
		if answer, err = w.send(method, target.String(), nil); answer != nil {
			break
		}
	}
	return answer, err
}

// send returns no answer if the server is not one to go by.
func (w *webHDFS) send(method, target string, body []byte) (*webAnswer, error) {
	request, err := http.NewRequestWithContext(w.ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/octet-stream")
	// This uses no proxy, and follows no redirect: only an upload's body goes on to a DataNode.
	direct := &http.Transport{DialContext: network.Dial, DisableKeepAlives: true}
	response, err := w.login.Identity.Transport(direct).RoundTrip(request)
	if err != nil {
		return nil, unavailable(err)
	}
	defer response.Body.Close()
	answer := &webAnswer{redirect: response.Header.Get("Location")}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(answer) // some answers have no body
	thrown := answer.RemoteException
	text, _, _ := strings.Cut(thrown.Message, "\n")
	switch {
	case thrown.Exception == "FileNotFoundException":
		return answer, fs.ErrNotExist
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden && thrown.Exception == "":
		return nil, unavailable(fmt.Errorf("the gateway cannot log in: %s", response.Status))
	case passing(thrown.Exception):
		return nil, unavailable(errors.New(text))
	case thrown.Exception != "":
		return answer, fmt.Errorf("%s: %s", thrown.Exception, text)
	case response.StatusCode >= http.StatusInternalServerError:
		return nil, unavailable(errors.New(response.Status))
	case response.StatusCode >= http.StatusBadRequest:
		return answer, fmt.Errorf("WebHDFS answers %s", response.Status)
	case answer.Boolean != nil && !*answer.Boolean:
		return answer, errors.New("the NameNode did not do it")
	}
	return answer, nil
}

func operation(name string, mode fs.FileMode) url.Values {
	query := url.Values{"op": {name}}
	if mode != 0 {
		query.Set("permission", strconv.FormatUint(uint64(unixMode(mode)), 8))
	}
	return query
}

func (w *webHDFS) stat(name string) (Info, error) {
	answer, err := w.call(http.MethodGet, name, operation("GETFILESTATUS", 0))
	if err != nil {
		return Info{}, err
	} else if answer.FileStatus == nil {
		return Info{}, errors.New("the server is not WebHDFS")
	}
	status := answer.FileStatus
	permission, _ := strconv.ParseUint(status.Permission, 8, 16)
	info := Info{status.Length, status.ModificationTime, goMode(fs.FileMode(permission)), status.Owner}
	if status.Type == "DIRECTORY" {
		info.Mode |= fs.ModeDir
	}
	return info, nil
}

func (w *webHDFS) list(folder string) (names []string, err error) {
	answer, err := w.call(http.MethodGet, folder, operation("LISTSTATUS", 0))
	if err != nil {
		return nil, err
	}
	for _, status := range answer.FileStatuses.FileStatus {
		names = append(names, status.PathSuffix)
	}
	return names, nil
}

func (w *webHDFS) makeFolder(name string, mode fs.FileMode) error {
	_, err := w.call(http.MethodPut, name, operation("MKDIRS", mode))
	return err
}

func (w *webHDFS) create(name string, mode fs.FileMode, content []byte) error {
	answer, err := w.call(http.MethodPut, name, operation("CREATE", mode))
	if err == nil {
		_, err = w.send(http.MethodPut, answer.redirect, content)
	}
	return err
}

func (w *webHDFS) rename(from, to string) error {
	_, err := w.call(http.MethodPut, from, url.Values{"op": {"RENAME"}, "destination": {to}})
	return err
}

func (w *webHDFS) remove(name string) error {
	_, err := w.call(http.MethodDelete, name, operation("DELETE", 0))
	return err
}

func (*webHDFS) close() {}

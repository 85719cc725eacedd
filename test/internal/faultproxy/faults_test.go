package faultproxy

import (
	"context"
	"errors"
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

func TestDrop(t *testing.T) {
	overEachProtocol(t, func(s scene) {
		s.check(s.create(s.proxied, "before"))
		seen := s.spoil("a", Drop())
		s.wantConnectionError(s.create(s.proxied, "a"))
		s.check(s.proxy.Drain(s.ctx))
		s.wantStored("a", false)
		s.check(s.create(s.proxied, "after"))
		s.wantStored("after", true)
		if len(seen) != 1 {
			s.Errorf("the client sent the write %d times", len(seen))
		}
	})
}

func TestLoseReply(t *testing.T) {
	overEachProtocol(t, func(s scene) {
		s.spoil("a", LoseReply())
		s.wantConnectionError(s.create(s.proxied, "a"))
		s.wantStored("a", true)
	})
}

func TestStatus(t *testing.T) {
	for code, want := range map[int]metav1.StatusReason{
		http.StatusConflict:            metav1.StatusReasonConflict,
		http.StatusTooManyRequests:     metav1.StatusReasonTooManyRequests,
		http.StatusInternalServerError: metav1.StatusReasonInternalError,
		http.StatusServiceUnavailable:  metav1.StatusReasonServiceUnavailable,
	} {
		t.Run(string(want), func(t *testing.T) {
			s := newScene(t)
			s.spoil("a", Status(code))
			err := corev1client.NewForConfigOrDie(s.config).RESTClient().
				Post().Namespace(s.namespace).Resource("secrets").Body(secret("a")).MaxRetries(0).Do(s.ctx).Error()
			failure, ok := errors.AsType[*apierrors.StatusError](err)
			if !ok || failure.ErrStatus.Reason != want || int(failure.ErrStatus.Code) != code ||
				apierrors.IsUnexpectedServerError(err) {
				t.Errorf("got %#v", err)
			}
			s.wantStored("a", false)
		})
	}
}

func TestClientRetriesAfterTooManyRequests(t *testing.T) {
	s := newScene(t)
	s.proxy.SetPolicy(func(request Request) Fault {
		if request.Seq == 1 {
			return Status(http.StatusTooManyRequests)
		}
		return nil
	})
	s.check(s.create(s.proxied, "a"))
	if requests := s.proxy.Requests(); len(requests) != 2 {
		t.Errorf("requests = %v, want two creates", requests)
	}
}

func TestFalseAlreadyExists(t *testing.T) {
	s := newScene(t)
	s.proxy.SetPolicy(func(Request) Fault { return FalseAlreadyExists() })
	if err := s.create(s.proxied, "a"); !apierrors.IsAlreadyExists(err) || err.Error() != `secrets "a" already exists` {
		t.Errorf("got %v", err)
	}
	s.wantStored("a", true)
	if err := s.create(s.proxied, "Not_A_Name"); !apierrors.IsInvalid(err) {
		t.Errorf("a real refusal became %v", err)
	}
}

func TestLate(t *testing.T) {
	overEachProtocol(t, func(s scene) {
		until := make(chan struct{})
		s.spoil("a", Late(until))
		s.wantConnectionError(s.create(s.proxied, "a"))
		s.check(s.create(s.proxied, "overtaker"))
		s.wantStored("a", false)
		s.wantInFlight()

		close(until)
		s.check(s.proxy.Drain(s.ctx))
		s.wantStored("a", true)
	})
}

func TestLateThenTellsWhenTheRequestHasLanded(t *testing.T) {
	s := newScene(t)
	until, landed := make(chan struct{}), make(chan struct{})
	s.spoil("a", LateThen(until, func() { close(landed) }))
	s.wantConnectionError(s.create(s.proxied, "a"))
	close(until)
	receive(s, landed)
	s.wantStored("a", true)
}

func TestCloseAbandonsLateRequests(t *testing.T) {
	s := newScene(t)
	until := make(chan struct{})
	s.spoil("a", Late(until))
	s.wantConnectionError(s.create(s.proxied, "a"))
	s.proxy.Close()
	close(until)
	s.check(s.proxy.Drain(s.ctx))
	s.wantStored("a", false)
}

func TestHold(t *testing.T) {
	overEachProtocol(t, func(s scene) {
		until, result := make(chan struct{}), make(chan error, 1)
		seen := s.spoil("a", Hold(until))
		go func() { result <- s.create(s.proxied, "a") }()
		receive(s, seen)
		s.check(s.create(s.proxied, "overtaker"))
		s.wantStored("a", false)
		s.wantInFlight()

		close(until)
		s.check(receive(s, result))
		s.wantStored("a", true)
	})
}

func TestHoldOutlivesItsClient(t *testing.T) {
	overEachProtocol(t, func(s scene) {
		until, result := make(chan struct{}), make(chan error, 1)
		seen := s.spoil("a", Hold(until))
		ctx, leave := context.WithCancel(s.ctx)
		go func() {
			_, err := s.proxied.Create(ctx, secret("a"), metav1.CreateOptions{})
			result <- err
		}()
		receive(s, seen)
		leave()
		s.wantConnectionError(receive(s, result))
		s.check(s.create(s.proxied, "overtaker"))

		close(until)
		s.check(s.proxy.Drain(s.ctx))
		s.wantStored("a", true)
	})
}

func TestAfterRunsBetweenTheWriteAndTheReply(t *testing.T) {
	overEachProtocol(t, func(s scene) {
		called, resume, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		s.spoil("a", After(func() { close(called); <-resume }))
		go func() { result <- s.create(s.proxied, "a") }()
		receive(s, called)
		s.wantStored("a", true)
		s.check(s.create(s.proxied, "overtaker"))
		if len(result) > 0 {
			s.Error("the reply came before the function returned")
		}
		close(resume)
		s.check(receive(s, result))
	})
}

func TestBlockedPolicyDelaysOnlyItsRequest(t *testing.T) {
	s := newScene(t)
	blocked, resume, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	s.proxy.SetPolicy(func(request Request) Fault {
		if request.Name == "a" {
			close(blocked)
			<-resume
		}
		return nil
	})
	go func() { result <- s.create(s.proxied, "a") }()
	receive(s, blocked)
	s.check(s.create(s.proxied, "overtaker"))
	s.wantStored("a", false)
	s.wantInFlight()
	close(resume)
	s.check(receive(s, result))
}

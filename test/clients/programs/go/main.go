// An operator in the shape that kubebuilder gives one. It follows the contract in ../../roll.ts.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func main() {
	ctrl.SetLogger(zap.New())
	tell("version", versions())
	lease, err := time.ParseDuration(os.Getenv("LEASE_SECONDS") + "s")
	must(err)
	renewDeadline := 30 * time.Second
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		LeaderElection:                true,
		LeaderElectionID:              os.Getenv("LOCK"),
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &lease,
		RenewDeadline:                 &renewDeadline,
		HealthProbeBindAddress:        ":8081",
		Metrics:                       server.Options{BindAddress: "0"},
	})
	must(err)
	addWidgetTo(mgr.GetScheme())
	must(mgr.AddHealthzCheck("ping", healthz.Ping))
	ctx := ctrl.SetupSignalHandler()

	// Asked for before the start, these caches fill in a standby too.
	tellCache(ctx, mgr, workIn(""), "cached")
	tellCache(ctx, mgr, &Widget{}, "cachedWidget")

	c := mgr.GetClient()
	must(ctrl.NewControllerManagedBy(mgr).For(&Widget{}).Complete(widgetReconciler{c}))
	must(ctrl.NewControllerManagedBy(mgr).For(&corev1.ReplicationController{}, builder.OnlyMetadata).Complete(
		reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
			work := workIn(request.Namespace)
			if err := c.Get(ctx, request.NamespacedName, work); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			return ctrl.Result{}, serve(ctx, c, work)
		})))
	must(mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		var status apierrors.APIStatus
		if errors.As(serve(ctx, c, workIn(os.Getenv("FOREIGN"))), &status) {
			tell("foreign", status.Status().Code)
		}
		return nil
	})))
	must(mgr.Start(ctx))
}

func workIn(namespace string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ReplicationController"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "work"},
	}
}

func serve(ctx context.Context, c client.Client, work *metav1.PartialObjectMetadata) error {
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d}}`, work.Generation)
	return c.Status().Patch(ctx, work, client.RawPatch(types.MergePatchType, patch))
}

// An event handler that tells the namespace of each object that enters a cache.
type teller string

func (key teller) OnAdd(object any, _ bool) { tell(string(key), object.(client.Object).GetNamespace()) }
func (teller) OnUpdate(_, _ any)            {}
func (teller) OnDelete(any)                 {}

func tellCache(ctx context.Context, mgr ctrl.Manager, kind client.Object, key teller) {
	informer, err := mgr.GetCache().GetInformer(ctx, kind)
	must(err)
	_, err = informer.AddEventHandler(key)
	must(err)
}

func versions() string {
	info, _ := debug.ReadBuildInfo()
	of := map[string]string{}
	for _, module := range info.Deps {
		of[module.Path] = module.Version
	}
	return fmt.Sprintf("controller-runtime %s, client-go %s, %s",
		of["sigs.k8s.io/controller-runtime"], of["k8s.io/client-go"], runtime.Version())
}

func tell(key string, value any) {
	line, _ := json.Marshal(value)
	fmt.Printf("TELL %s %s\n", key, line)
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

from django.urls import include, path

from devorch.admin import site
from devorch.api.monitoring import Metrics, healthz

urlpatterns = [
    path("", include("devorch.web.urls")),
    path("admin/", site.urls),
    path("api/", include("devorch.api.urls")),
    path("healthz", healthz),
    path("metrics", Metrics.as_view()),
]
